"""Setting EnableMcp and McpActionSet."""

from django.db import transaction

from stardust_mcp.access.models import Switches


@transaction.atomic
def change(**values: object) -> Switches:
    switches = Switches.objects.select_for_update().filter(pk=1).first() or Switches(pk=1)
    for name, value in values.items():
        setattr(switches, name, value)
    switches.full_clean()
    switches.save()
    return switches
