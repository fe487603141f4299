"""Rotating the platform's SSH key.

The new key is stored before any host hears of it, and the old one is deleted after the last host has refused it. In
between every login offers both, so a run may stop at any point, and the next one goes on with the same pair.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from django.conf import settings
from django.db import transaction

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.queries import lock_until_commit
from stardust_mcp.fleet import ssh_key
from stardust_mcp.fleet.models import Node, RotatedNode, SshKey
from stardust_mcp.fleet.parallel import NEW_CONNECTIONS_AT_ONCE, in_parallel
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.remote import key_replacement
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.key_login import KeyPair, Login, fingerprint
from stardust_mcp.remote.target import Kind, Target

ACTION = "node_rotate_key"

_KEYS_LOCK = 0x5D_4B_45_59
_OTHER_KEY = "It refuses the platform's key, and is reached with another."

T = TypeVar("T")
Progress = Callable[[str, Iterable[Any], int], Iterable[Any]]


class Status(StrEnum):
    ROTATED = "rotated"
    READY = "ready"  # in a dry run
    SKIPPED = "skipped"
    PENDING = "pending"
    ABANDONED = "abandoned"


@dataclass(frozen=True)
class Outcome:
    node: Node
    status: Status
    message: str


@dataclass(frozen=True)
class Account:
    """The nodes that are one user on one host."""

    route: str
    nodes: tuple[Node, ...]

    def outcomes(self, status: Status, message: str) -> list[Outcome]:
        return [Outcome(node, status, message) for node in self.nodes]

    def target(self) -> Target:
        enabled = [node for node in self.nodes if node.enable]
        if not enabled:
            raise Failed("It is disabled, so it is not reached.")
        return target_of(enabled[0])


def is_unfinished() -> bool:
    return SshKey.objects.count() > 1


def pending_accounts() -> list[Account]:
    """Those that may still accept the old key. Outside a rotation, all that use the platform's key."""
    finished = set(RotatedNode.objects.filter(finished=True).values_list("node_id", "route"))
    by_route = defaultdict(list)
    for node in Node.objects.filter(kind=Kind.SSH, identity_file="").order_by("name"):
        route = json.dumps([node.host.lower(), node.port, node.user, sorted(node.host_key), node.jump_id])
        if (node.pk, route) not in finished:
            by_route[route].append(node)
    return [Account(route, tuple(nodes)) for route, nodes in by_route.items()]


def skipped_nodes() -> list[Outcome]:
    return [
        Outcome(
            node, Status.SKIPPED, "It has a key of its own." if node.kind == Kind.SSH else "It is not reached by ssh."
        )
        for node in Node.objects.exclude(kind=Kind.SSH, identity_file="")
    ]


def preview(progress: Progress) -> Iterator[Outcome]:
    """Logs in to each host and reads its file. Changes nothing."""
    connector, old = _connector(), _pair(SshKey.objects.earliest("pk"))

    def look(_: Account, target: Target) -> str | None:
        return key_replacement.preview(connector, target, old, timeout=_time_limit())

    for account, found in _on_each("Checking", look, pending_accounts(), progress):
        if isinstance(found, Failure):
            yield from account.outcomes(Status.PENDING, found.message)
        elif found:
            yield from account.outcomes(Status.READY, f"The key would be replaced in {found}.")
        else:
            yield from account.outcomes(Status.READY, "It refuses the old key already.")


class Rotation:
    """Begins a rotation, or takes up the unfinished one."""

    def __init__(self, actor: Actor, progress: Progress) -> None:
        self._actor, self._progress = actor, progress
        self._outcomes: dict[int, Outcome] = {}
        with transaction.atomic():
            lock_until_commit(_KEYS_LOCK)
            self.old, *later = SshKey.objects.order_by("pk")
            self.new = later[0] if later else ssh_key.generate(self.old.pk + 1)
            self._record("resumed" if later else "started")
        self._replacement = key_replacement.KeyReplacement(
            _connector(), _pair(self.old), _pair(self.new), _time_limit()
        )

    def run(self, abandon: Collection[Node] = ()) -> list[Outcome]:
        """Deletes the old key, unless a node other than those to `abandon` may still need it."""
        tried: set[tuple[int, str]] = set()
        while True:
            with transaction.atomic():
                lock_until_commit(_KEYS_LOCK)
                pending = pending_accounts()
                # Nodes are added and edited while we work.
                untried = [each for each in pending if any((node.pk, each.route) not in tried for node in each.nodes)]
                if not untried:
                    self._conclude([node for account in pending for node in account.nodes], abandon)
                    return list(self._outcomes.values())
            tried |= {(node.pk, account.route) for account in untried for node in account.nodes}
            # All additions come first: on hosts that share a home, a late one could bring the old key back.
            self._remove_old_key(self._add_new_key(untried))

    def _add_new_key(self, accounts: list[Account]) -> dict[Account, Login]:
        """The accounts that now accept both keys, each with the old key's login."""
        both = {}
        added = _on_each(
            "Adding the new key", lambda _, target: self._replacement.add(target), accounts, self._progress
        )
        for account, logins in added:
            if isinstance(logins, Failure):
                self._note(account.outcomes(Status.PENDING, logins.message))
            elif logins.old:
                self._store(account, "new key accepted", finished=False)
                both[account] = logins.old
            elif logins.new:
                self._store(account, "old key refused", finished=True)
                self._note(account.outcomes(Status.ROTATED, "The new key works, and the old one was refused already."))
            else:
                self._store(account, "neither key used", finished=True)
                self._note(account.outcomes(Status.SKIPPED, _OTHER_KEY))
        return both

    def _remove_old_key(self, logins: dict[Account, Login]) -> None:
        def remove(account: Account, target: Target) -> None:
            self._replacement.remove(target, logins[account])

        for account, failure in _on_each("Removing the old key", remove, list(logins), self._progress):
            if failure:
                self._note(account.outcomes(Status.PENDING, failure.message))
            else:
                self._store(account, "old key refused", finished=True)
                self._note(account.outcomes(Status.ROTATED, "The new key works. The old one is removed, and refused."))

    def _conclude(self, left: list[Node], abandon: Collection[Node]) -> None:
        # A node that failed and was then deleted, or given a key of its own, holds nothing up.
        self._outcomes = {
            pk: each for pk, each in self._outcomes.items() if each.status != Status.PENDING or each.node in left
        }
        if any(node not in abandon for node in left):
            self._record("unfinished", left)
            return
        self._note([Outcome(node, Status.ABANDONED, self._outcomes[node.pk].message) for node in left])
        RotatedNode.objects.filter(key=self.new).delete()
        SshKey.objects.filter(pk=self.old.pk).delete()
        self._record("finished", left, abandoned=len(left))
        transaction.on_commit(lambda: ssh_key.remove_copy(self.old.public))

    def _note(self, outcomes: list[Outcome]) -> None:
        self._outcomes |= {each.node.pk: each for each in outcomes}

    @transaction.atomic
    def _store(self, account: Account, step: str, *, finished: bool) -> None:
        still_there = Node.objects.select_for_update().filter(pk__in=[node.pk for node in account.nodes])
        for node in still_there:
            progress = {"route": account.route, "finished": finished}
            RotatedNode.objects.update_or_create(key=self.new, node=node, defaults=progress)
        self._record(step, account.nodes)

    def _record(self, step: str, nodes: Iterable[Node] = (), **details: int) -> None:
        keys = {"old": fingerprint(self.old.public), "new": fingerprint(self.new.public)}
        record_change(self._actor, ACTION, {"step": step, **keys, **details}, nodes)


def _on_each(
    doing: str, work: Callable[[Account, Target], T], accounts: list[Account], progress: Progress
) -> Iterator[tuple[Account, T | Failure]]:
    targets = {}
    for account in accounts:
        try:
            targets[account] = account.target()
        except Failure as failure:
            yield account, failure

    def attempt(account: Account) -> T | Failure:
        try:
            return work(account, targets[account])
        except Failure as failure:
            return failure

    yield from progress(doing, in_parallel(attempt, list(targets), NEW_CONNECTIONS_AT_ONCE), len(targets))


def _pair(key: SshKey) -> KeyPair:
    return KeyPair(key.public, ssh_key.identity_file(key.public))


def _connector() -> Connector:
    """It shares no connection, so that none which the old key opened outlives the run."""
    usual = new_connector()
    return Connector(usual.options.unshared(), redact=usual.redact)


def _time_limit() -> float:
    return float(3 * settings.STARDUST_CONNECT_TIMEOUT)
