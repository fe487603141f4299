from django.utils import timezone

from stardust_mcp.core.models import Chore
from tests.support.programs import eventually


def run_now(chore, *, until):
    """Keeps making the worker's chore due, so that no test sits out its interval."""

    def done():
        Chore.objects.filter(name=chore).update(due_at=timezone.now())
        return until()

    return eventually(done)
