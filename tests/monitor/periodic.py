from django.utils import timezone

from stardust_mcp.core.models import Chore
from tests.support.programs import eventually


def run_now(task, *, until):
    """Keeps making the worker's task due, so that no test sits out its interval."""

    def done():
        Chore.objects.filter(name=task).update(due_at=timezone.now())
        return until()

    return eventually(done)
