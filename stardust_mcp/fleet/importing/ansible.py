"""The hosts in the JSON of `ansible-inventory --list`."""

import shlex
from collections import defaultdict
from functools import partial
from typing import Any

from stardust_mcp.fleet.importing import ssh_options
from stardust_mcp.fleet.importing.ansible_variables import Variables, as_text
from stardust_mcp.fleet.importing.hosts import Hop, Host, link_jumps, require_few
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
_PASSWORDS = {"ansible_password", "ansible_ssh_pass", "ansible_ssh_password"}


def hosts_in(inventory: dict[str, Any]) -> list[Host]:
    variables = _part(_part(inventory, "_meta", dict), "hostvars", dict)
    groups: dict[str, list[str]] = {name: [] for name in variables}
    parents, everyone = defaultdict(list), Variables()
    for group in (name for name in inventory if name != "_meta"):
        body = _part(inventory, group, dict)
        for name in _part(body, "hosts", list):
            everyone.first_host.setdefault(group, as_text(name))
            groups.setdefault(as_text(name), []).append(group)
        for child in _part(body, "children", list):
            parents[as_text(child)].append(group)
    require_few(len(groups))
    tags = {}
    for name, direct in groups.items():
        lineage = _with_ancestors(direct, parents)
        merged: dict[str, Any] = {}
        for group in ["all", *reversed(lineage)]:  # only --export leaves variables with their groups
            merged |= _part(_part(inventory, group, dict), "vars", dict)
        everyone.of_host[name] = (
            {"inventory_hostname": name, "ansible_host": name} | merged | _part(variables, name, dict)
        )
        tags[name] = sorted({*lineage} - {"all", "ungrouped"})
    hosts = [_host(name, everyone, tags[name]) for name in groups]
    resolve = partial(_bastion, {host.name: host for host in hosts})
    for host in hosts:  # a jump under all:vars applies to the bastion too
        if host.via and _is_own_bastion(host, resolve(last := host.via[-1])):
            host.via, host.keys = host.via[:-1], list(dict.fromkeys([*host.keys, *last.keys]))
    return link_jumps(hosts, resolve)


def _with_ancestors(groups: list[str], parents: dict[str, list[str]]) -> list[str]:
    """The nearest first."""
    lineage, seen = list(groups), {"all", *groups}
    for group in lineage:
        further = [parent for parent in parents.get(group, ()) if parent not in seen]
        seen.update(further)
        lineage += further
    return lineage


def _host(name: str, everyone: Variables, tags: list[str]) -> Host:
    variables, read = everyone.of_host[name], partial(everyone.text, name)
    values = {key: read(each) for key, names in _VARIABLES.items() for each in names if each in variables}
    key_file, connection = values.pop("identity_file", ""), read("ansible_connection") or "ssh"
    host = Host(name, {**values, "tags": tags}, via=())
    if "{{" in values.get("sudo", ""):
        host.notes.append(f"Only Ansible can fill in {host.values.pop('sudo')[:80]}, so sudo was left out.")
    try:
        if not (kind := _KINDS.get(connection.rpartition(".")[2])):
            raise ValueError(f"it is reached by {connection[:40]}, not by ssh")
        host.values["kind"] = kind
        if kind == "ssh":
            _read_arguments(host, key_file, " ".join(read(f"ansible_ssh_{x}args") for x in ("", "common_", "extra_")))
        hops = [text for hop in host.via or () for text in (hop.name, hop.user, hop.port)]
        if templated := [text for text in (*map(host.values.get, _VARIABLES), *hops) if text and "{{" in text]:
            raise ValueError(f"only Ansible can fill in {templated[0][:80]}")
    except ValueError as error:
        host.problem = str(error)
    if variables.keys() & _PASSWORDS and not host.keys:
        host.notes.append("Its password was left out: a node logs in with a key.")
    return host


def _read_arguments(host: Host, key_file: str, arguments: str) -> None:
    options, rest = ssh_options.parse(shlex.split(arguments))
    if rest:
        raise ValueError(
            f"only Ansible can fill in {rest[0][:80]}" if "{{" in rest[0] else f"ssh takes no {rest[0][:80]!r}"
        )
    for key in ("user", "port"):  # Ansible puts its own first, so they win
        if value := host.values.get(key) or ssh_options.first(options, key):
            host.values[key], options[key] = value, [value]
    options["identityfile"] = [key_file, *options.get("identityfile", ())]
    host.keys = ssh_options.key_files(options, host.values["host"], host.values.get("user", ""))
    host.via = ssh_options.jumps(options)
    host.notes += ssh_options.notes(options)


def _is_own_bastion(host: Host, bastion: Host) -> bool:
    return bastion.address == host.address and bastion.values.get("user") in (None, host.values.get("user"))


def _bastion(listed: dict[str, Host], hop: Hop) -> Host:
    known = listed.get(hop.name, Host(hop.name, {"host": hop.name}))
    inherited = {key: known.values[key] for key in ("host", "port", "user") if key in known.values}
    given = {key: value for key in ("user", "port") if (value := getattr(hop, key))}
    return Host(hop.name, inherited | given, keys=known.keys)


def _part(parent: dict[str, Any], key: str, kind: type) -> Any:
    if not isinstance(value := parent.get(key) or kind(), kind):
        raise Failed(f"This is not the output of `ansible-inventory --list`: {key[:80]!r} has the wrong form.")
    return value
