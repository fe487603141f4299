"""What every result and failure passes on its way out: masking, and a cap on its size."""

from collections.abc import Sequence
from dataclasses import replace

from django.conf import settings

from stardust_mcp.core.masking import MASK, Masker
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.protocol.tools import DataResult, SummaryResult

NOTICE = f"Each {MASK} stands for a hidden secret. It is not the real text: never write it back."


def masked(result: DataResult | SummaryResult, masker: Masker) -> DataResult | SummaryResult:
    data = masker.value(result.data)
    flat, limit = str(data), settings.STARDUST_MAX_REPLY_BYTES
    if len(flat) > limit:
        raise Failed(f"The action ran, but its result is larger than {limit} bytes (STARDUST_MAX_REPLY_BYTES).")
    if MASK in flat:
        data["masked"] = NOTICE
    if isinstance(result, SummaryResult):
        return replace(result, summary=masker.text(result.summary), data=data)
    return DataResult(data, result.is_error)


def masked_failure(failure: Failure, masker: Masker) -> Failure:
    failure.message, failure.details = masker.text(failure.message), masker.value(failure.details)
    failure.args = (failure.message,)
    return failure


def as_data(result: DataResult | SummaryResult) -> DataResult:
    """The form in which invoke_action returns the result of a remote_* action."""
    if isinstance(result, DataResult):
        return result
    return DataResult({"ok": result.ok, "summary": result.summary, "data": result.data}, is_error=not result.ok)


def concealed(params: object, secret_params: Sequence[str]) -> object:
    """The parameters without the values of the secret ones, which the masker cannot know before they are stored."""
    if not secret_params:
        return params
    if not isinstance(params, dict):
        return MASK
    return {
        name: (dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK) if name in secret_params else value
        for name, value in params.items()
    }
