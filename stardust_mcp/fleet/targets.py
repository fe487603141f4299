"""From nodes to the remote layer, which knows nothing of the database."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import prefetch_related_objects

from stardust_mcp.core.masking import Masker
from stardust_mcp.core.outages import best_effort
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.fleet import ssh_key
from stardust_mcp.fleet.models import MAX_JUMPS, Node
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.connector import Connector, Options
from stardust_mcp.remote.target import Channel, Kind, Target


def new_connector(cancelled: threading.Event | None = None, masker: Masker | None = None) -> Connector:
    """Its output is masked before it is cut."""
    options = Options(
        runtime_dir=settings.STARDUST_RUNTIME_DIR,
        connect_timeout=settings.STARDUST_CONNECT_TIMEOUT,
        ssh_flags=("-F", settings.STARDUST_SSH_CONFIG) if settings.STARDUST_SSH_CONFIG else (),
        with_current_keys=_with_current_keys,
    )
    return Connector(options, redact=(masker or current_masker()).text, cancel=cancelled)


def new_log_connector(cancelled: threading.Event) -> Connector:
    """A filter may pass single lines of a stored secret that has several, so it masks those too."""
    return Connector(new_connector().options, redact=current_masker().line, cancel=cancelled)


def target_of(node: Node) -> Target:
    return targets_of([node])[0]


def targets_of(nodes: list[Node]) -> list[Target]:
    hops = nodes
    for _ in range(MAX_JUMPS):
        if hops := [hop for hop in hops if hop.jump_id]:
            prefetch_related_objects(hops, "jump")
            hops = [hop.jump for hop in hops if hop.jump]
    platform_keys = cache(ssh_key.IdentityFiles)
    return [_target(node, platform_keys, MAX_JUMPS) for node in nodes]


def _target(node: Node, platform_keys: Callable[[], ssh_key.IdentityFiles], jumps_left: int) -> Target:
    if jumps_left < 0:
        raise Failed(f"More than {MAX_JUMPS} jumps lead to {node.name}.")
    kind = Kind(node.kind)
    target = Target(
        id=str(node.pk),
        name=node.name,
        kind=kind,
        host=node.host,
        distro=node.host if kind == Kind.WSL else "",
        channel=Channel.WSL,
        port=node.port,
        user=node.user,
        identity_file=_expanded(node.identity_file),
        other_identity_files=tuple(map(_expanded, node.other_identity_files)),
        host_keys=tuple(" ".join(line.split()[:2]) for line in node.host_key),
        jump=_target(node.jump, platform_keys, jumps_left - 1) if node.jump else None,
        sudo=node.sudo,
        allow_mutations=node.allow_mutations,
        readable_paths=tuple(node.all_readable_paths),
        tags=tuple(node.tags),
        services=tuple(node.services),
        enabled=node.enable,
    )
    return _with_keys(target, platform_keys()) if kind == Kind.SSH and not node.identity_file else target


def _with_keys(target: Target, keys: ssh_key.IdentityFiles) -> Target:
    first, *spare = keys.of(int(target.id))
    others = [path for path in target.other_identity_files if not ssh_key.is_copy(path)]
    return replace(target, identity_file=first, other_identity_files=(*others, *spare))


def _with_current_keys(target: Target) -> Target:
    """Long work keeps its target, and the platform's key may be rotated meanwhile."""
    if target.jump:
        target = replace(target, jump=_with_current_keys(target.jump))
    if ssh_key.is_copy(target.identity_file):
        was_connected = connection.connection is not None
        with best_effort():
            target = _with_keys(target, ssh_key.IdentityFiles())
        if not was_connected:  # nobody else would close it in a thread of `in_parallel`
            connection.close()
    return target


def _expanded(path: str) -> str:
    return str(Path(path).expanduser()) if path.startswith("~/") else path
