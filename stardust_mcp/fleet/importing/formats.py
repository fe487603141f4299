"""Telling a file's format from its content, and reading its hosts."""

import json
import re
from pathlib import Path
from typing import IO, Any

from stardust_mcp.fleet.importing import ansible, ansible_source, dsh, openssh, ssh_options
from stardust_mcp.fleet.importing.hosts import Host
from stardust_mcp.inventory.inventory_file import explain_json
from stardust_mcp.protocol.failures import Failed

MAX_BYTES = 8 << 20
FORMATS = "an OpenSSH config, an Ansible inventory or its --list, or a dsh-remote-panel config"

# These two are matched against the first line that is no comment.
_JSON = re.compile(r"""\{|//|/\*|\[\s*($|[\]{\["])""")
_YAML = re.compile(r"""---|%YAML|["']?[\w.-]+["']?\s*:(\s|$)""")
_INI_SECTION = re.compile(r"^[ \t]*\[[^\]\n]+\][ \t]*([#;].*)?$", re.MULTILINE)
_SSH_KEYWORD = re.compile(r'^[ \t="]*(host|match|include)\b(?![.:\[-])(?![ \t]+\w+=)', re.MULTILINE | re.IGNORECASE)


def read_hosts(file: IO[bytes], *, uploaded: bool = False, folder: Path | None = None) -> list[Host]:
    """What was `uploaded` may neither run commands nor read other files. `folder` is where any other file lies."""
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Failed(f"The file is larger than {MAX_BYTES >> 20} MiB, the limit for an import.")
    text = re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content), "replace"))
    if "\0" in text:
        raise Failed(f"The file is not text. Expected {FORMATS}.")
    if not (hosts := _hosts_in(text, uploaded, folder)):
        raise Failed(f"The file names no hosts. Expected {FORMATS}.")
    for host in () if uploaded else hosts:
        host.default_keys = ssh_options.DEFAULT_KEYS
    return hosts


def _hosts_in(text: str, uploaded: bool, folder: Path | None) -> list[Host]:
    start = next((line for line in map(str.strip, text.split("\n")) if line and line[0] not in "#;"), "")
    if not start:
        return []
    if re.match(r"#! ?/", text) or re.search(r"^plugin:", text, re.MULTILINE):
        raise Failed(f"This is a program or a dynamic inventory, which is never run. {ansible_source.RUN_IT_YOURSELF}.")
    if _JSON.match(start):
        return _hosts_in_json(text, uploaded, folder)
    if _YAML.match(start):
        if re.search(r"^(nodes|projects):\s*(-\s|\[)", text, re.MULTILINE):
            raise Failed("This is an inventory of the platform's own. Load it with `stardust-mcp apply`.")
        return ansible_source.hosts_in(text, "yaml", folder)
    if _SSH_KEYWORD.search(text) and not _INI_SECTION.search(text):
        return openssh.hosts_in(text, uploaded=uploaded)
    return ansible_source.hosts_in(text, "ini", folder)


def _hosts_in_json(text: str, uploaded: bool, folder: Path | None) -> list[Host]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = explain_json(error) if isinstance(error, json.JSONDecodeError) else error
        raise Failed(f"The file is not usable JSON: {cause}.") from None
    if isinstance(document, dict) and "_meta" not in document and any(map(_is_yaml_group, document.values())):
        return ansible_source.hosts_in(text, "yaml", folder)
    if isinstance(document, dict) and document.keys() & {"_meta", "all"}:
        return ansible.hosts_in(document)
    return dsh.hosts_in(document, uploaded=uploaded)


def _is_yaml_group(group: Any) -> bool:
    """`--list` has lists in these places."""
    return isinstance(group, dict) and any(isinstance(group.get(key), dict) for key in ("hosts", "children"))
