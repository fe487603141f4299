"""The `start` and `end` that the monitor's actions share."""

from datetime import datetime

from stardust_mcp.sdk import Call, InvalidParams, schema


def period_params(ago: str) -> dict[str, schema.Schema]:
    return {
        "start": schema.text(
            "An ISO 8601 time, or a time ago such as 30m, 2h or 7d", default=f"now-{ago}", minLength=1
        ),
        "end": schema.text("Written like start", default="now", minLength=1),
    }


def period(call: Call) -> tuple[datetime, datetime]:
    start, end = call.time("start"), call.time("end")
    if end < start:
        message = f"Parameter 'start' ({call.params['start']}) is later than 'end' ({call.params['end']})."
        raise InvalidParams(message, field="start")
    return start, end
