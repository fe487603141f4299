"""What a client is told about an exception that nobody expected."""

import os

from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.protocol.jsontext import printable


def as_failure(error: Exception, doing: str, *, told: str = "An unexpected error occurred") -> Failure:
    """A Failure as it is. Anything else is logged and gives only a reference, since a traceback may hold secrets."""
    if isinstance(error, Failure):
        return error
    import logging

    reference = os.urandom(4).hex()
    logging.getLogger(__name__).error("Unexpected error %s in %s", reference, printable(doing), exc_info=error)
    return Failed(f"{told}. The server's log has it under {reference}.", reference=reference)
