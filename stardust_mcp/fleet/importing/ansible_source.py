"""An INI or YAML inventory, read by `ansible-inventory`.

Ansible runs an executable inventory, loads plug-ins that lie beside one, and obeys any ansible.cfg. So it gets a copy
in an empty folder, with only the parser for that format switched on. `--list` fills in no template.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Literal

from stardust_mcp.fleet.importing import ansible
from stardust_mcp.fleet.importing.hosts import Host
from stardust_mcp.protocol.failures import Failed

RUN_IT_YOURSELF = "Import the output of `ansible-inventory -i FILE --list`"

_SECONDS = 120
_PART_SKIPPED = r"(?s)Skipping .*(unexpected key|not a valid group|not a mapping)"
# A range such as web[0:999999999] is expanded in full. The units are KiB of memory, and 512-byte blocks of output.
_LIMITED = 'ulimit -v 2097152 2>/dev/null; ulimit -f 131072; exec "$@"'


def hosts_in(text: str, syntax: Literal["ini", "yaml"], folder: Path | None) -> list[Host]:
    """`folder` is where the file lies, with its group_vars and host_vars. An upload has none."""
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    if not (program := shutil.which("ansible-inventory", path=places)):
        raise Failed(
            f"An Ansible inventory needs ansible-core, the `ansible` extra, on the server. Or: {RUN_IT_YOURSELF}."
        )
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (scratch / f"inventory.{syntax}").write_text(text, "utf-8")
        encrypted = _copy_variables(folder, scratch) if folder else []
        hosts = ansible.hosts_in(_list(program, scratch, syntax))
    for host in hosts if encrypted else ():
        host.notes.append(f"Encrypted, and so not read: {', '.join(encrypted[:3])}.")
    return hosts


def _copy_variables(folder: Path, scratch: Path) -> list[str]:
    """Returns the files that are left out, since Ansible would stop at them for a vault's password."""
    encrypted = []

    def copy(source: str, destination: str) -> None:
        if (content := Path(source).read_bytes()).startswith(b"$ANSIBLE_VAULT"):
            encrypted.append(str(Path(source).relative_to(folder)))
        else:
            Path(destination).write_bytes(content)

    for name in ("group_vars", "host_vars"):
        if (folder / name).is_dir():
            shutil.copytree(folder / name, scratch / name, copy_function=copy, ignore_dangling_symlinks=True)
    return sorted(encrypted)


def _list(program: str, scratch: Path, syntax: str) -> Any:
    (scratch / "ansible.cfg").touch()
    variables = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | {
        "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "PYTHONWARNINGS": "ignore",
        "ANSIBLE_CONFIG": str(scratch / "ansible.cfg"),
        "ANSIBLE_HOME": str(scratch / "home"),
        "ANSIBLE_INVENTORY_ENABLED": syntax,
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
        "ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS": "ignore",
    }
    source, listing = scratch / f"inventory.{syntax}", scratch / "listing.json"
    argv = ["/bin/sh", "-c", _LIMITED, "sh", program, "-i", str(source), "--list", "--output", str(listing)]
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd=scratch,
            env=variables,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Failed(f"Ansible did not finish reading the file within {_SECONDS} s.") from None
    messages = re.split(r"\n\n|\n(?=\[)", done.stderr.replace(str(source), "the file").replace(f"{scratch}/", ""))
    # Ansible only warns about a part that it cannot use, whose hosts would then be missing.
    faults = messages if done.returncode else [each for each in messages if re.search(_PART_SKIPPED, each)]
    if faults:
        said = " ".join(faults[0].split()).removeprefix("[WARNING]: ")[:400]
        raise Failed(f"Ansible does not accept the file as an inventory: {said or 'it expands to too much'}")
    return json.loads(listing.read_bytes())
