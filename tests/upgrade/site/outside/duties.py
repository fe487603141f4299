from django.conf import settings

from stardust_mcp.core.crew import Crew
from stardust_mcp.core.worker import chore, duty


@chore(every=0.2)
def outside_chore() -> None:
    (settings.STARDUST_HOME / "chore-ran").touch()


@duty(every=0.2)
def outside_duty(crew: Crew) -> None:
    if isinstance(crew, Crew) and callable(crew.take):
        (settings.STARDUST_HOME / "duty-ran").touch()
