from stardust_mcp.key_rotation import digests
from stardust_mcp.worker.scheduler import periodic


@periodic(every=60)
def switch_digest_key() -> None:
    digests.switch_if_idle()
