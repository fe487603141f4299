"""From hosts to nodes. A host that cannot become one is skipped, with the reason, and the rest are kept."""

import getpass
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.cli import explain
from stardust_mcp.core.text import storable
from stardust_mcp.fleet.importing.hosts import Host
from stardust_mcp.fleet.inventory import Nodes
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.inventory.batch import find_by_name, name_key

_OWN_MACHINE = "This is the platform's own machine: a shell on it controls the platform."
_MAY_BE_EMPTIED = ("identity_file", "other_identity_files", "jump")  # a node keeps what else the file leaves empty


@dataclass(frozen=True)
class Imported:
    name: str
    change: str  # created, updated, unchanged or skipped
    address: str = ""
    jump: str = ""
    note: str = ""
    node: str = ""  # the node that reaches this host. A skipped host may have one already


class _Login(NamedTuple):
    """Two nodes with the same one are the same account on the same machine."""

    kind: str
    host: str
    port: str
    user: str
    jump: str

    @classmethod
    def of(cls, values: dict[str, Any]) -> "_Login":
        kind, host, port, user, jump = (str(values.get(key) or "").strip() for key in cls._fields)
        if kind == "local":
            return cls(kind, "", "", "", "")
        return cls(kind or "ssh", host.lower().rstrip("."), port or "22", user or getpass.getuser(), name_key(jump))


def import_hosts(
    actor: Actor,
    hosts: list[Host],
    *,
    project: Project | None = None,
    platform_key: bool = False,
    dry_run: bool = False,
    progress: Callable[[list[Host]], Iterable[Host]] = iter,
) -> list[Imported]:
    """Nodes are matched by name. One that exists keeps its project, its tags and its pinned host keys.

    Each host is a transaction of its own, so that a long import never holds up the calls of agents.
    """
    importer = _Importer(actor, project, platform_key, dry_run)
    outcomes: dict[Host, Imported] = {}
    taken: set[str] = set()
    for host in progress(_in_order(hosts)):
        problem, jump = host.problem, outcomes[host.jump].node if host.jump in outcomes else ""
        if name_key(host.name) in taken:
            problem = "the file has another host of this name"
        elif host.jump and not jump:
            problem = problem or f"its jump {host.jump.name} was skipped"
        try:
            outcomes[host] = _skipped(host, problem) if problem else importer.save(host, jump)
        except ValidationError as error:
            outcomes[host] = _skipped(host, explain(error))
        taken.add(name_key(host.name))
    return [outcomes[host] for host in hosts]


def _in_order(hosts: list[Host]) -> list[Host]:
    """Bastions first. Then nodes before new names, so that it is the node that follows a host with two names."""
    known, depths = {*map(name_key, Node.objects.values_list("name", flat=True))}, dict[Host, int]()
    for host in hosts:
        depths[host] = depths.get(host.jump, 0) + 1 if host.jump else 0
    return sorted(hosts, key=lambda host: (depths[host], name_key(host.name) not in known))


class _Importer:
    def __init__(self, actor: Actor, project: Project | None, platform_key: bool, dry_run: bool) -> None:
        self.actor, self.project, self.platform_key, self.dry_run = actor, project, platform_key, dry_run
        self._rows: dict[str, dict[str, Any]] = {}  # what was applied, by the node's name
        self._names: dict[_Login, list[str]] = defaultdict(list)
        for node in Node.objects.select_related("jump").order_by("pk"):
            self._names[_Login.of(_values(node))].append(node.name)

    def save(self, host: Host, jump: str) -> Imported:
        row, notes = self._row(host, jump)
        existing = find_by_name(Node, host.name)
        before = _values(existing) if existing else {}
        if existing:
            row["tags"] = [*existing.tags, *row.get("tags", ())]
            row = {key: value for key, value in row.items() if value or key in _MAY_BE_EMPTIED}
        elif self.project and self.project.pk:  # a dry run creates no project
            row["project"] = self.project.name
        login, old_login = _Login.of(before | row), _Login.of(before) if existing else None
        if existing and self._is_anothers(existing, moves=login != old_login):
            problem = f"the project {existing.project} has a node of this name, at {existing.address}"
            return _skipped(host, problem, existing.name if login == old_login else "")
        if login != old_login and (twins := self._names[login]):
            return _skipped(host, f"the node {twins[0]} has this address, user and jump already", twins[0])

        with transaction.atomic():
            if self.dry_run:
                self._pretend(jump)
            change = Nodes().apply(row)
            node = Node.by_name(change.name)
            after = _values(node)
            replaced = {key: before[key] for key in change.keys if existing}
            if change.verb != "unchanged":
                details = {"name": node.name, "change": change.verb, **{key: row[key] for key in change.keys}}
                record_change(self.actor, "node_import", details | ({"replaced": replaced} if replaced else {}), [node])
            transaction.set_rollback(self.dry_run)
        self._rows[node.name] = row
        if old_login and node.name in self._names[old_login]:
            self._names[old_login].remove(node.name)
        self._names[login].append(node.name)
        changes = [f"{key}: {old or 'none'} -> {after[key] or 'none'}." for key, old in replaced.items()]
        return Imported(node.name, change.verb, node.address, after["jump"], " ".join([*changes, *notes]), node.name)

    def _is_anothers(self, node: Node, *, moves: bool) -> bool:
        """An import that names no project may update any node, as long as that stays at its address."""
        if self.project:
            return node.project_id != self.project.pk
        return moves and name_key(node.project.name) != "default"

    def _pretend(self, bastion: str) -> None:
        """A dry run has not kept the bastions that came before."""
        if row := self._rows.get(bastion):
            self._pretend(row.get("jump", ""))
            Nodes().apply(row)

    def _row(self, host: Host, jump: str) -> tuple[dict[str, Any], list[str]]:
        """The host as a row of an inventory, and what the operator should know about it."""
        row: dict[str, Any] = {"name": host.name, **host.values, **({} if host.via is None else {"jump": jump})}
        if not host.name.strip() or any(storable(text) != text for text in [*_texts(row), *host.keys]):
            raise ValidationError("its name is empty, or it holds a NUL or half a character")
        notes = [*map(storable, host.notes), *([_OWN_MACHINE] if row.get("kind") == "local" else [])]
        if self.platform_key:
            row |= {"identity_file": "", "other_identity_files": []}
        elif row.get("kind", "ssh") == "ssh":
            notes += [f"{key} is not on this machine, so it was left out." for key in host.keys if not _is_here(key)]
            if keys := [key if key.startswith("~/") else _absolute(key) for key in host.keys if _is_here(key)]:
                row |= {"identity_file": keys[0], "other_identity_files": keys[1:]}
            elif not host.keys and (keys := list(filter(_is_here, host.default_keys))):
                row["other_identity_files"] = keys
        return row, notes


def _values(node: Node) -> dict[str, str]:
    """What an import may set, as text."""
    values = {key: getattr(node, key) for key in Nodes.fields if key != "project"}
    return {
        key: ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
        for key, value in values.items()
    }


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111 (Path's raises for an unknown user)


def _is_here(path: str) -> bool:
    return os.path.isfile(_absolute(path))  # noqa: PTH113 (Path's raises for a folder that we may not enter)


def _skipped(host: Host, problem: str, node: str = "") -> Imported:
    return Imported(storable(host.name)[:200], "skipped", note=storable(problem), node=node)


def _texts(row: dict[str, Any]) -> list[str]:
    return [text for value in row.values() for text in (value if isinstance(value, list) else [value])]
