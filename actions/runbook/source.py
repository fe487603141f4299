from collections.abc import Sequence

from actions.runbook._action import action_for
from stardust_mcp.runbooks.public import MODULE, Runbook
from stardust_mcp.sdk import Action, ActionSource, Level, Scope


class Runbooks(ActionSource):
    module = MODULE

    def usable_by(self, scope: Scope) -> Sequence[Action]:
        rows = Runbook.objects.none()
        for level in Level:
            rows |= Runbook.restrict(scope, level).filter(level=level, enable=True)
        return [action_for(runbook) for runbook in rows.order_by("name")]

    def find(self, scope: Scope, name: str) -> Action | None:
        """A reader finds one above its level too, and is then told which level it needs."""
        runbook = Runbook.restrict(scope).filter(name=name.removeprefix(f"{MODULE}_"), enable=True).first()
        return action_for(runbook) if runbook else None
