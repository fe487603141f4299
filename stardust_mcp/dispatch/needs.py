"""From the ids and names in a call's parameters to rows on which the caller holds the call's level."""

from collections.abc import Sequence

from stardust_mcp.access import authorization
from stardust_mcp.access.resource import Resource
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.dispatch.action import Need
from stardust_mcp.dispatch.call import BaseCall
from stardust_mcp.protocol.failures import Forbidden


def resolve(call: BaseCall, needs: Sequence[Need], recorder: AuditRecorder) -> list[Resource]:
    """Fills `call.found`, and returns the rows that needed a grant."""
    granted: list[Resource] = []
    for need in needs:
        if need.field in call.params:
            call.found[need.field] = rows = _rows_of(call, need, recorder)
            recorder.note_rows(rows)
            granted += [] if need.within else rows
    return granted


def _rows_of(call: BaseCall, need: Need, recorder: AuditRecorder) -> list[Resource]:
    scope, level, given = call.scope, call.auth.level, call.params[need.field]
    if need.select:
        try:
            rows = list(need.select(call))
        except Forbidden:
            if isinstance(given, int | str):
                authorization.note_refusal(recorder, scope, need.model, given)
            raise
        recorder.note_rows(rows)
        authorization.require_grants(scope, level, rows)
        return rows
    rows = []
    known = authorization.covered_among(scope, need.model, given, level) if isinstance(given, list) else {}
    for reference in given if isinstance(given, list) else [given]:
        try:
            if need.within:
                rows.append(authorization.find_within(need.within(call), reference))
            else:
                rows.append(known.get(reference) or authorization.find(scope, need.model, reference, level))
        except Forbidden:
            authorization.note_refusal(recorder, scope, need.model, reference)
            raise
    # From here on a name is its id, so that an approval and the audit speak of one row for good.
    call.params[need.field] = [row.pk for row in rows] if isinstance(given, list) else rows[0].pk
    return rows
