"""remote_files: list, read, upload and download."""

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote import files, transfer
from stardust_mcp.remote.gates import require_absolute
from stardust_mcp.remote.tools.call import Call
from stardust_mcp.remote.tools.specs import MAX_INLINE_BYTES


def run(call: Call) -> SummaryResult:
    if call.spec.on_platform and call.arguments.get("localPath"):
        raise InvalidParams(
            "localPath is refused here, since it would name the platform's own disk. "
            "Upload takes content and encoding, and download returns content in base64.",
            field="localPath",
        )
    operations = {"list": _list, "read": _read, "upload": _upload, "download": _download}
    return operations[call.operation](call, require_absolute("remotePath", call.arguments["remotePath"]))


def _list(call: Call, path: str) -> SummaryResult:
    listing = files.list_folder(call.connector, call.target, path, confined=call.confined, timeout=call.timeout)
    entries = [
        {
            "name": entry.name,
            "type": entry.type,
            "sizeBytes": entry.size_bytes,
            "owner": entry.owner,
            "group": entry.group,
            "linkTarget": entry.link_target,
        }
        for entry in listing.entries
    ]
    summary = f"{call.target.name}: {'the first ' * listing.truncated}{len(entries)} entries in {path}"
    return SummaryResult(True, summary, {"path": path, "entries": entries, "truncated": listing.truncated})


def _read(call: Call, path: str) -> SummaryResult:
    most = call.arguments["maxBytes"]
    read = files.read(call.connector, call.target, path, max_bytes=most, confined=call.confined, timeout=call.timeout)
    lossy = ". Bytes that are not UTF-8 text show as U+FFFD. Do not write this text back" * ("\ufffd" in read.text)
    return SummaryResult(
        True,
        f"{call.target.name}: read {f'the first {most} of ' * read.truncated}{read.total_bytes} bytes of {path}{lossy}",
        {"path": path, "content": read.text, "totalBytes": read.total_bytes, "truncated": read.truncated},
    )


def _upload(call: Call, path: str) -> SummaryResult:
    local = None if call.spec.on_platform else _local_path(call)
    with _open(local) if local else io.BytesIO(inline_content(call.arguments)) as source:
        sent = transfer.upload(
            call.connector,
            call.target,
            source,
            path,
            timeout=call.timeout,
            mode=call.arguments.get("mode", ""),
            make_dirs=call.arguments["makeDirs"],
        )
    how = ", replacing the file that was there" * sent.replaced + " (written in place)" * sent.in_place
    summary = f"{call.target.name}: uploaded {sent.size} bytes to {path}{how}"
    return SummaryResult(True, summary, _data(local, path, sent))


def _download(call: Call, path: str) -> SummaryResult:
    if call.spec.on_platform:
        buffer = io.BytesIO()
        got = transfer.download_into(
            call.connector, call.target, path, buffer, timeout=call.timeout, max_bytes=MAX_INLINE_BYTES
        )
        data = {**_data(None, path, got), "content": base64.b64encode(buffer.getvalue()).decode(), "encoding": "base64"}
    else:
        local, overwrite = _local_path(call), call.arguments["overwrite"]
        got = transfer.download(call.connector, call.target, path, local, timeout=call.timeout, overwrite=overwrite)
        data = _data(local, path, got)
    return SummaryResult(True, f"{call.target.name}: downloaded {got.size} bytes from {path}", data)


def _data(local: Path | None, path: str, moved: transfer.Transferred) -> dict[str, Any]:
    return {
        "localPath": str(local) if local else None,
        "remotePath": path,
        "bytes": moved.size,
        "sha256": moved.sha256,
        "durationMs": moved.duration_ms,
        "replaced": moved.replaced,
    }


def _local_path(call: Call) -> Path:
    return Path(os.path.expanduser(call.need("localPath"))).absolute()  # noqa: PTH111 (Path's raises on ~nobody)


def _open(local: Path) -> BinaryIO:
    try:
        if local.exists() and not local.is_file():
            raise Failed(f"{local} is not a regular file.")
        return local.open("rb")
    except OSError as error:
        raise Failed(f"Could not read {local}: {error.strerror}.") from error


def inline_content(arguments: Mapping[str, Any]) -> bytes:
    """The bytes that an upload through the platform carries."""
    if "content" not in arguments:  # "" is a file too
        raise InvalidParams("Operation 'upload' needs the parameter 'content'.", field="content")
    content: str = arguments["content"]
    if arguments["encoding"] == "utf-8":
        return content.encode()
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError as error:
        raise InvalidParams(f"content is not valid base64: {error}.", field="content") from None
