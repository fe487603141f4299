"""The targets of a dsh-remote-panel config."""

from typing import Any

from stardust_mcp.fleet.importing.hosts import Host, require_few
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.config import ConfigError, parse_config
from stardust_mcp.remote.target import Kind, Target


def hosts_in(document: Any, *, uploaded: bool) -> list[Host]:
    """`document` is a config, wrapped or bare, or the list of a targetsFile."""
    if uploaded and _names_a_file(document):
        raise Failed("An upload may not name a targetsFile, which would be read on this server. Upload that file.")
    try:
        config = parse_config({"targets": document} if isinstance(document, list) else document)
    except ConfigError as error:
        raise Failed(f"This dsh-remote-panel config cannot be used: {error}.") from None
    require_few(len(config.targets))
    hosts: dict[str, Host] = {}
    for target in config.targets:
        name = target.id if target.name.lower() in hosts else target.name  # there, only ids are unique
        hosts[name.lower()] = Host(name, _values(target), keys=target.identity_files if target.kind == Kind.SSH else [])
    skipped = (error.replace(" was skipped", "", 1).partition(": ") for error in config.errors)
    return [*hosts.values(), *(Host(place, problem=problem) for place, _, problem in skipped)]


def _names_a_file(document: Any, *, wrapped: bool = True) -> bool:
    fields = {name.strip().lower(): value for name, value in document.items()} if isinstance(document, dict) else {}
    return bool(fields.get("targetsfile")) or (wrapped and _names_a_file(fields.get("config"), wrapped=False))


def _values(target: Target) -> dict[str, Any]:
    values = {
        "kind": target.kind.value,
        "host": target.destination,
        "user": target.user,
        "tags": list(target.tags),
        "services": list(target.services),
    }
    if target.kind == Kind.SSH:
        values["port"] = str(target.port or "")
    # An import may close a node further, but never opens what an operator has closed here.
    switches = {"enable": target.enabled, "allow_mutations": target.allow_mutations}
    return values | {name: "false" for name, on in switches.items() if not on}
