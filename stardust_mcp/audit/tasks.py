from stardust_mcp.audit import attempts, chain
from stardust_mcp.worker.scheduler import periodic


@periodic(every=2)
def seal_audit() -> None:
    attempts.record_past_minutes()
    chain.seal()
