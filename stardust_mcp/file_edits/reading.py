"""Reading one file on many nodes, before any of them is changed."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping

from django.utils.crypto import salted_hmac

from stardust_mcp.changes.reading import names_of
from stardust_mcp.core.crypto import digest_key
from stardust_mcp.file_edits.node_edits import MAX_FILE_BYTES
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.parallel import in_parallel
from stardust_mcp.fleet.targets import targets_of
from stardust_mcp.fleet.writable_paths import WritablePath
from stardust_mcp.protocol.failures import Failed, Failure, TimedOut
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.rewriting import OutsideRoots, Snapshot, snapshot

READ_SECONDS = 25
MAX_TOTAL_BYTES = 32 << 20  # over all nodes, since each one's earlier contents are kept

_CAUSES_NAMED = 3


def read_files(connector: Connector, paths: Mapping[Node, str], *, confined: bool) -> dict[Node, Snapshot]:
    """All of them, or a Failure. If `confined`, a file outside a node's writable paths raises OutsideRoots."""
    targets = dict(zip(paths, targets_of(list(paths)), strict=True))
    deadline, max_bytes = time.monotonic() + READ_SECONDS, min(MAX_FILE_BYTES, MAX_TOTAL_BYTES // len(paths))

    def read(node: Node) -> Snapshot | Failure:
        if (left := deadline - time.monotonic()) <= 0:
            return TimedOut("The time was up before its file was read.")
        roots = [rule.path for rule in node.writable_rules]
        try:
            return snapshot(
                connector, targets[node], paths[node], roots=roots, confined=confined, max_bytes=max_bytes, timeout=left
            )
        except Failure as failure:
            return failure

    outcomes = dict(in_parallel(read, list(paths)))
    if failures := {node: outcome for node in paths if isinstance(outcome := outcomes[node], Failure)}:
        raise next((each for each in failures.values() if isinstance(each, OutsideRoots)), None) or refusal(failures)
    return {node: outcome for node in paths if isinstance(outcome := outcomes[node], Snapshot)}


def refusal(failures: Mapping[Node, Failure]) -> Failure:
    """One failure for all the nodes that stand in the way, by cause."""
    by_cause = defaultdict(list)
    for node, failure in failures.items():
        by_cause[failure.message].append(node)
    causes = [f"On {names_of(nodes)}: {cause}" for cause, nodes in list(by_cause.items())[:_CAUSES_NAMED]]
    others = sum(len(nodes) for nodes in list(by_cause.values())[_CAUSES_NAMED:])
    message = "\n".join(["No node was changed.", *causes, *([f"And on {others} more."] if others else [])])
    kinds = {type(failure) for failure in failures.values()}
    kind = kinds.pop() if len(kinds) == 1 else Failed
    return (Failed if kind.kind == Failed.kind else kind)(message, node_ids=[node.pk for node in failures])


def rule_of(node: Node, found: Snapshot) -> WritablePath | None:
    return None if found.root is None else node.writable_rules[found.root]


def keyed_digest(*parts: bytes | str | None) -> str:
    """A plain digest of a file would let its masked values be guessed offline."""
    digests = [hashlib.sha256(repr(part).encode()).hexdigest() for part in parts]
    return salted_hmac("file_edits", " ".join(digests), digest_key().secret, algorithm="sha256").hexdigest()
