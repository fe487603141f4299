"""The hosts in the JSON of `ansible-inventory --list`."""

import shlex
from collections import defaultdict
from functools import partial
from typing import Any

from stardust_mcp.fleet.importing.hosts import Hop, Host, jump_in, link_jumps, require_few
from stardust_mcp.protocol.failures import Failed

# The variables that a node's field may come from. As in Ansible, the later spelling wins.
_VARIABLES = {
    "host": ("ansible_host", "ansible_ssh_host"),
    "port": ("ansible_port", "ansible_ssh_port"),
    "user": ("ansible_user", "ansible_ssh_user"),
    "identity_file": ("ansible_private_key_file", "ansible_ssh_private_key_file"),
    "sudo": ("ansible_become",),
}
_KINDS = dict.fromkeys(("ssh", "smart", "paramiko", "paramiko_ssh"), "ssh") | {"local": "local"}


def hosts_in(inventory: dict[str, Any]) -> list[Host]:
    variables = _part(_part(inventory, "_meta", dict), "hostvars", dict)
    groups: dict[str, list[str]] = {name: [] for name in variables}
    parents = defaultdict(list)
    for group in (name for name in inventory if name != "_meta"):
        body = _part(inventory, group, dict)
        for name in _part(body, "hosts", list):
            groups.setdefault(_text(name), []).append(group)
        for child in _part(body, "children", list):
            parents[_text(child)].append(group)
    require_few(len(groups))
    hosts = []
    for name, direct in groups.items():
        lineage = _with_ancestors(direct, parents)
        merged: dict[str, Any] = {}
        for group in ["all", *reversed(lineage)]:  # only --export leaves variables with their groups
            merged |= _part(_part(inventory, group, dict), "vars", dict)
        hosts.append(_host(name, merged | _part(variables, name, dict), sorted({*lineage} - {"all", "ungrouped"})))
    return link_jumps(hosts, partial(_bastion, {host.name: host for host in hosts}))


def _with_ancestors(groups: list[str], parents: dict[str, list[str]]) -> list[str]:
    """The nearest first."""
    lineage, seen = list(groups), {"all", *groups}
    for group in lineage:
        further = [parent for parent in parents.get(group, ()) if parent not in seen]
        seen.update(further)
        lineage += further
    return lineage


def _host(name: str, variables: dict[str, Any], tags: list[str]) -> Host:
    values = {key: _text(variables[each]) for key, names in _VARIABLES.items() for each in names if each in variables}
    host = Host(name, {"host": name, **values, "tags": tags})
    connection = _text(variables.get("ansible_connection", "ssh"))
    arguments = " ".join(_text(variables.get(f"ansible_ssh_{kind}args")) for kind in ("", "common_", "extra_"))
    try:
        if templated := [text for text in (*values.values(), arguments) if "{{" in text]:
            raise ValueError(f"only Ansible can fill in {templated[0].strip()[:80]}")
        if not (kind := _KINDS.get(connection.rpartition(".")[2])):
            raise ValueError(f"it is reached by {connection[:40]}, not by ssh")
        host.values["kind"], host.via = kind, _proxy_jump(arguments) if kind == "ssh" else ""
    except ValueError as error:
        host.problem = str(error)
    return host


def _proxy_jump(arguments: str) -> str:
    words = iter(shlex.split(arguments))
    for word in words:
        if word.startswith("-J"):
            return word[2:] or next(words, "")
        if word.startswith("-o"):
            name, _, value = (word[2:] or next(words, "")).replace("=", " ", 1).partition(" ")
            if name.lower() in ("proxyjump", "proxycommand") and value != "none":
                return value if name.lower() == "proxyjump" else jump_in(value)
    return ""


def _bastion(listed: dict[str, Host], hop: Hop) -> Host:
    known = listed.get(hop.name, Host(hop.name, {"host": hop.name}))
    inherited = {key: known.values[key] for key in ("host", "port", "user", "identity_file") if key in known.values}
    return Host(hop.name, inherited | {key: value for key in ("user", "port") if (value := getattr(hop, key))})


def _part(parent: dict[str, Any], key: str, kind: type) -> Any:
    if not isinstance(value := parent.get(key) or kind(), kind):
        raise Failed(f"This is not the output of `ansible-inventory --list`: {key[:80]!r} has the wrong form.")
    return value


def _text(value: object) -> str:
    if isinstance(value, dict) and "__ansible_unsafe" in value:  # how it prints what an inventory plugin found
        value = value["__ansible_unsafe"]
    return "" if value is None else str(value).strip()
