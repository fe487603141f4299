from stardust_mcp.audit import attempts, chain, writer
from stardust_mcp.worker.pool import LeasedTaskPool
from stardust_mcp.worker.scheduler import periodic, task


@task(every=3)
def store_audit_backlog(_pool: LeasedTaskPool) -> None:
    """The worker makes calls too: those that were approved."""
    writer.in_memory.drain(writer.store)


@periodic(every=2)
def seal_audit() -> None:
    attempts.record_past_minutes()
    chain.seal()
