"""Nodes grouped by equal content, each group against the largest."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from stardust_mcp.access.scope import Level
from stardust_mcp.changes.models import NodeChange
from stardust_mcp.comparison.differences import Side, difference
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.fleet.models import Node
from stardust_mcp.remote.output import cut
from stardust_mcp.remote.snapshots import Snapshot

MAX_DIFFS = 10


def compare(found: Mapping[Node, Snapshot], *, unread: int, max_bytes: int) -> dict[str, Any]:
    """`message` and `groups`. The diffs share `max_bytes`."""
    masker, guessed = current_masker(), _with_written_values(found)
    members: dict[Hashable, list[Node]] = defaultdict(list)
    sides: dict[Hashable, Side] = {}
    for node, snapshot in found.items():
        side = Side(node.name, snapshot, masker, node.pk in guessed)
        key = _identity(side)
        members[key].append(node)
        sides.setdefault(key, side)
    order = sorted(members, key=lambda key: (-len(members[key]), not sides[key].exists))
    groups = []
    for position, key in enumerate(order):
        diff, remarks = "", list[str]()
        if position > MAX_DIFFS:
            remarks = [f"Only {MAX_DIFFS} groups get a diff. Select fewer nodes for this one's."]
        elif position:
            diff, remarks = difference(sides[order[0]], sides[key])
            shown = _whole_lines(diff, max_bytes // min(len(order) - 1, MAX_DIFFS))
            if shown != diff:
                remarks.append(f"The diff is cut, from {len(diff.encode())} bytes. Raise max_bytes for more.")
            diff = shown
        note = " ".join([*sides[key].remarks(), *remarks])
        groups.append({"node_ids": [node.pk for node in members[key]], "diff": diff, "note": note or None})
    sizes = [len(members[key]) for key in order]
    return {"message": _message(sizes, [sides[key] for key in order], unread), "groups": groups}


def _with_written_values(found: Mapping[Node, Snapshot]) -> set[int]:
    """The nodes on which a caller without a shell has written a masked value to this file.

    An edit counts whatever became of it, since it may have been in place at the moment of reading.
    """
    paths = {node.pk: snapshot.real_path for node, snapshot in found.items() if snapshot.real_path}
    edits = NodeChange.objects.filter(node__in=paths, change__kind="file_edit", change__auth_level__lt=Level.SHELL)
    written = ((edit.node_id, edit.undo) for edit in edits.defer("diff").iterator(chunk_size=20))
    return {pk for pk, undo in written if undo.get("writes_values") and undo["path"] == paths[pk]}


def _identity(side: Side) -> Hashable:
    if side.guessed and not side.is_text:
        return "not compared", side.node_name
    if side.guessed and side.text.values:
        return "masked", side.text.visible
    return side.snapshot.digest


def _whole_lines(text: str, max_bytes: int) -> str:
    start = cut(text, max_bytes, "head")
    return text if start == text else start[: start.rfind("\n") + 1]


def _message(sizes: list[int], sides: list[Side], unread: int) -> str:
    total = sum(sizes)
    if not total:
        return "No node could be read: see nodes."
    if len(sizes) > 1:
        message = f"{total - sizes[0]} of {total} nodes are not like the first group."
        message += " No group is the largest, so that one is no majority." * (sizes[0] == sizes[1])
    elif not sides[0].exists:
        message = "The file exists on no node that was read."
    elif total == 1:
        message = "Only one node was read, so there is nothing to compare it with."
    else:
        message = f"All {total} nodes are equal{', as far as they were compared' * sides[0].guessed}."
    return message + f" {unread} more could not be read: see nodes." * bool(unread)
