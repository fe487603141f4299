import gzip
import hashlib
import io
import json
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import archives, versions
from stardust_mcp.releases.models import Install, Version
from tests.releases.archive_files import link, tar, zipped
from tests.releases.calls import upload
from tests.support.server import ROOT, environment

PLAIN = tar(("a", "x"), mode="w").getvalue()
HOSTILE = {
    "parent": (tar(("../x", "")), "outside"),
    "parent within": (tar(("a/../../x", "")), "outside"),
    "absolute": (tar(("/tmp/x", "")), "outside"),
    "through a link": (tar(("a", link("/tmp")), ("./a/x", "")), "through a link"),
    "through a link in another case": (tar(("a", link("..")), ("A/x", "")), "through a link"),
    "over a link": (tar(("a", link("../x")), ("a", "text")), "through a link"),
    "link over a folder": (tar(("a/x", ""), ("a", link("/tmp"))), "in the place of"),
    "link over the root": (tar((".", link("/tmp")), ("x", "")), "in the place of"),
    "hard link outside": (tar(("a", link("../env", tarfile.LNKTYPE))), "outside"),
    "hard link through a link": (tar(("a", link("..")), ("b", link("a/env", tarfile.LNKTYPE))), "through a link"),
    "device": (tar(("a", link("", tarfile.CHRTYPE))), "not a plain file"),
    "zip parent": (zipped(("../x", "")), "outside"),
    "zip parent with backslashes": (zipped(("..\\x", "")), "outside"),
    "hidden behind a bad header": (
        io.BytesIO(PLAIN[:1024] + b"?" * 512 + tar(("../x", ""), mode="w").getvalue()),
        "follows its end",
    ),
    "huge header": (tar(("a", ""), pax_headers={"comment": "x" * 200_000}), "a header claims"),
    "cut short": (io.BytesIO(gzip.compress(PLAIN)[:-6]), "not a complete"),
    "cut between entries": (io.BytesIO(PLAIN[:1024]), "its end is missing"),
    "text": (io.BytesIO(b"<html>404</html>"), "not a complete"),
    "nothing": (io.BytesIO(), "not a complete"),
    "no files": (tar(), "no files"),
}


def stored_files(settings):
    return {path for path in Path(settings.MEDIA_ROOT).rglob("*") if path.is_file()}


@pytest.mark.parametrize(("file", "said"), HOSTILE.values(), ids=HOSTILE)
def test_an_archive_that_is_unsafe_or_damaged_is_refused(shop, settings, file, said):
    before = stored_files(settings)

    with pytest.raises(Failed, match=said):
        versions.upload(SYSTEM, shop.deploy, file)

    assert (Version.objects.count(), stored_files(settings)) == (0, before)


def test_links_that_nothing_goes_through_are_fine():
    entries = [("venv/bin/python", link("/usr/bin/python3")), ("a..b", "x"), ("c", link("a..b", tarfile.LNKTYPE))]

    assert archives.check(tar(*entries, ("é" * 90 + "/" + "n" * 200, ""))) is None


def test_random_damage_gives_a_refusal_and_never_a_crash():
    chance, refused = random.Random(4), 0
    for sample in (PLAIN[:2048], gzip.compress(PLAIN, mtime=0), zipped(("a/b", "x" * 99)).getvalue()) * 400:
        data = bytearray(sample)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        file, converted = io.BytesIO(data), io.BytesIO()
        try:
            if archives.is_zip(file):
                archives.zip_to_tar(file, file := converted)
            archives.check(file)
        except Failed:
            refused += 1
    assert 600 < refused < 1200


def test_an_archive_that_unpacks_to_far_more_than_the_limit_is_refused(shop, settings):
    settings.STARDUST_MAX_ARCHIVE_BYTES = 20_000
    for file in (tar(("a", "0" * 200_000)), zipped(("a", "0" * 200_000))):
        with pytest.raises(Failed, match="unpacks to more than 100000 bytes"):
            versions.upload(SYSTEM, shop.deploy, file)


def test_a_zip_from_windows_is_stored_as_a_tar_with_folders(shop):
    version = versions.upload(SYSTEM, shop.deploy, zipped(("bin\\", ""), ("bin\\app.txt", "text")))

    with tarfile.open(version.archive.path) as archive:
        assert archive.getmember("bin").isdir()
        assert archive.extractfile("bin/app.txt").read() == b"text"


def test_a_version_name_is_used_once_and_cannot_be_a_path(shop):
    assert versions.upload(SYSTEM, shop.deploy, tar(("a", "")), name="1.4.0").name == "1.4.0"

    with pytest.raises(Failed, match="already"):
        versions.upload(SYSTEM, shop.deploy, tar(("b", "")), name="1.4.0")
    with pytest.raises(ValidationError, match="Use letters"):
        versions.upload(SYSTEM, shop.deploy, tar(("b", "")), name="../x")


def test_deploy_upload_takes_a_file_or_a_pipe(shop, tmp_path, capsys):
    (tmp_path / "app.tar").write_bytes(PLAIN)
    call_command("deploy", "upload", "Checkout", str(tmp_path / "app.tar"))
    assert capsys.readouterr().out == "1\n"

    argv = [sys.executable, ROOT / "manage.py", "deploy", "upload", "checkout", "-", "--version", "2.0", "--json"]
    printed = json.loads(subprocess.run(argv, input=PLAIN, env=environment(), capture_output=True, check=True).stdout)

    assert (printed["version"], printed["hash"]) == ("2.0", hashlib.sha256(PLAIN).hexdigest())


def test_old_versions_go_with_their_archives_unless_a_node_needs_them(shop, settings):
    settings.STARDUST_KEPT_VERSIONS = 1
    previous, unused, current, _newest = (upload(shop, edition) for edition in "abcd")
    Install.objects.update(version=current, previous_version=previous)

    versions.forget_old(shop.deploy)

    assert sorted(Version.objects.values_list("name", flat=True)) == ["1", "3", "4"]
    assert not Path(unused.archive.path).exists()
