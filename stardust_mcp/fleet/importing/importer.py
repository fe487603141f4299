"""From a file to nodes. A host that cannot become one is skipped, with the reason, and the rest are kept."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any

from django.core.exceptions import ValidationError
from django.db import transaction

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.cli import explain
from stardust_mcp.core.text import storable
from stardust_mcp.fleet.importing import ansible, dsh, openssh
from stardust_mcp.fleet.importing.hosts import Host
from stardust_mcp.fleet.inventory import Nodes
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.protocol.failures import Failed

MAX_BYTES = 8 << 20

_OWN_MACHINE = "This is the platform's own machine: a shell on it controls the platform."
_FORMATS = "an OpenSSH config, the output of `ansible-inventory --list`, or a dsh-remote-panel config"
# The start of an INI or YAML inventory, which only Ansible can read in full.
_ANSIBLE_SOURCE = re.compile(r"^(\[[\w:-]+\]|\w+:|---)[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Imported:
    name: str
    change: str  # created, updated, unchanged or skipped
    address: str = ""
    jump: str = ""
    note: str = ""


def read_hosts(file: IO[bytes], *, uploaded: bool = False) -> list[Host]:
    """The format is told from the content. What was `uploaded` may neither run commands nor read other files."""
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Failed(f"The file is larger than {MAX_BYTES >> 20} MiB, the limit for an import.")
    text = re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content), "replace"))
    if "\0" in text:
        raise Failed(f"The file is not text. Expected {_FORMATS}.")
    if _ANSIBLE_SOURCE.search(text):
        raise Failed("This looks like an Ansible inventory. Import the output of `ansible-inventory -i FILE --list`.")
    if not text.lstrip().startswith(("{", "[")):
        hosts = openssh.hosts_in(text, uploaded=uploaded)
    elif isinstance(document := _parse(text), dict) and document.keys() & {"_meta", "all"}:
        hosts = ansible.hosts_in(document)
    else:
        hosts = dsh.hosts_in(document, uploaded=uploaded)
    if not hosts:
        raise Failed(f"The file names no hosts. Expected {_FORMATS}.")
    return hosts


def import_hosts(
    actor: Actor,
    hosts: Iterable[Host],
    *,
    project: Project | None = None,
    platform_key: bool = False,
    dry_run: bool = False,
) -> list[Imported]:
    """Nodes are matched by name. One that exists keeps its project, its tags and its pinned host keys.

    Each host is a transaction of its own, so that a long import never holds up the calls of agents.
    """
    importer = _Importer(actor, project, platform_key, dry_run)
    outcomes: dict[Host, Imported] = {}
    taken: set[str] = set()
    for host in hosts:
        problem = host.problem
        if host.name.strip().lower() in taken:
            problem = "the file has another host of this name"
        elif host.jump and (host.jump not in outcomes or outcomes[host.jump].change == "skipped"):
            problem = problem or f"its jump {host.jump.name} was skipped"
        try:
            outcomes[host] = _skipped(host, problem) if problem else importer.save(host)
        except ValidationError as error:
            outcomes[host] = _skipped(host, explain(error))
        taken.add(host.name.strip().lower())
    return list(outcomes.values())


@dataclass(frozen=True)
class _Importer:
    actor: Actor
    project: Project | None
    platform_key: bool
    dry_run: bool

    def save(self, host: Host) -> Imported:
        row, note = self._row(host)
        with transaction.atomic():
            if self.dry_run:
                self._pretend(host.jump)
            change = Nodes().apply(row)
            node = Node.by_name(change.name)
            if change.verb != "unchanged":
                details = {"name": node.name, "change": change.verb, **{key: row[key] for key in change.keys}}
                record_change(self.actor, "node_import", details, [node])
            transaction.set_rollback(self.dry_run)
        return Imported(node.name, change.verb, node.address, host.jump.name if host.jump else "", note)

    def _pretend(self, bastion: Host | None) -> None:
        """A dry run has not kept the bastions that came before."""
        if bastion:
            self._pretend(bastion.jump)
            Nodes().apply(self._row(bastion)[0])

    def _row(self, host: Host) -> tuple[dict[str, Any], str]:
        """The host as a row of an inventory, and what the operator should know about it."""
        row: dict[str, Any] = {"name": host.name, **host.values, **({"jump": host.jump.name} if host.jump else {})}
        if not host.name.strip() or any(storable(text) != text for text in _texts(row)):
            raise ValidationError("its name is empty, or it holds a NUL or half a character")
        note = _OWN_MACHINE if row.get("kind") == "local" else ""
        if self.platform_key:
            row["identity_file"] = ""
        elif (key := row.get("identity_file")) and not os.path.isfile(os.path.expanduser(key)):  # noqa: PTH111, PTH113
            note = f"{row.pop('identity_file')} is not on this machine, so it was left out."
        if existing := Node.objects.filter(Node.called(host.name)).first():
            row["tags"] = [*existing.tags, *row.get("tags", ())]
            row = {key: value for key, value in row.items() if value or key == "identity_file"}
        elif self.project:
            row["project"] = self.project.name
        return row, note


def _skipped(host: Host, problem: str) -> Imported:
    return Imported(storable(host.name)[:200], "skipped", note=storable(problem))


def _texts(row: dict[str, Any]) -> list[str]:
    return [text for value in row.values() for text in (value if isinstance(value, list) else [value])]


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Failed(f"The file is not usable JSON: {error}.") from None
