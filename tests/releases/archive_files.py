"""Archives made in memory."""

import io
import tarfile
import zipfile


def link(target, kind=tarfile.SYMTYPE):
    return kind, target


def tar(*entries, mode="w:gz", **options):
    """Each entry is a name with its text, or with a `link`."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode, **options) as archive:
        for name, content in entries:
            member, data = tarfile.TarInfo(name), b""
            if isinstance(content, tuple):
                member.type, member.linkname = content
            else:
                data = content.encode()
                member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    file.seek(0)
    return file


def zipped(*entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    file.seek(0)
    return file
