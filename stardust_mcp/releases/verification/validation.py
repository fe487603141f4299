"""What a set's and a target's `clean` ask about `verify`."""

from typing import Any

from django.core.exceptions import ValidationError

from stardust_mcp.releases.verification import policy, telemetry


def check(written: Any, project_id: int | None) -> None:
    """For a deploy set's `clean`. Another project's source is refused like one that does not exist."""
    try:
        limits = policy.parse(written)
    except ValidationError as error:
        raise ValidationError({"verify": error.messages}) from None
    for query in limits.queries if limits else ():
        if project_id and not telemetry.current().has_source(project_id, query.source):
            raise ValidationError(
                {"verify": f"queries: source: The set's project has no metric source {query.source!r}."}
            )


def urls(written: Any) -> tuple[str, ...]:
    try:
        limits = policy.parse(written)
    except ValidationError:  # the set's own check reports it
        return ()
    return limits.urls if limits else ()
