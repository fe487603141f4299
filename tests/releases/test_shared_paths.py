import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import DeploySet, Install
from stardust_mcp.releases.node import layout, shared_paths
from stardust_mcp.remote.shell import join, sh
from tests.releases.archive_files import tar
from tests.releases.calls import control, roll_out
from tests.support import stand_ins

# It leaves a file as it stops, and makes its folder anew each time, as apps do.
WRITER = """note() { mkdir -p var/uploads && echo "$1" >"var/uploads/$1-$RELEASE_VERSION"; }
trap 'note stopped; exit' TERM
note started
sleep 600 & wait"""


def names(path):
    return sorted(each.name for each in path.iterdir())


class Folder:
    """An install's folder, and the scripts run on it."""

    def __init__(self, path, search_path):
        self.path, self.search_path = path, search_path
        self.launch = Install(deploy=DeploySet(directory=str(path))).configured

    def write(self, name, text="x"):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def read(self, name):
        return (self.path / name).read_text()

    def run(self, script):
        done = subprocess.run(["sh", "-c", script.text], env={"PATH": self.search_path}, capture_output=True, text=True)
        assert bool(done.returncode) == bool(done.stderr), done
        return done.stderr

    def link(self, paths, release, running=""):
        return self.run(shared_paths.link(replace(self.launch, shared_paths=paths), release, running))

    def move(self):
        return self.run(shared_paths.move_out_of_releases(self.launch))


@pytest.fixture(params=["gnu", "busybox"])
def folder(request, tmp_path):
    search_path = os.environ["PATH"] if request.param == "gnu" else str(stand_ins.busybox(tmp_path / "bin"))
    return Folder(tmp_path / "the app's", search_path)


def test_nothing_moves_under_a_running_app_and_its_release_is_not_pruned(folder):
    old, *others, new = (f"{number}-{'a' * 12}" for number in range(8))
    for release in old, *others, new:
        folder.write(f"releases/{release}/my files/shipped", release)
    os.utime(folder.path / "releases" / old, (0, 0))
    paths = ["my files/", "db", "made/later/"]

    with closing(sqlite3.connect(folder.path / "releases" / old / "db", isolation_level=None)) as app:
        app.executescript("pragma journal_mode=wal; create table orders (id)")
        assert folder.link(paths, new, old) == folder.link(paths, new, old) == ""
        app.execute("insert into orders values (1)")
        folder.write(f"releases/{old}/made/later/one")
        os.utime(folder.path / "releases" / old, (0, 0))
        assert folder.run(layout.prune(folder.launch, new)) == ""
        assert folder.move() == folder.move() == ""  # as after a kill, the row is only in the journal

        with closing(sqlite3.connect(folder.path / "releases" / new / "db")) as successor:
            assert successor.execute("select * from orders").fetchall() == [(1,)]

    assert not any(path.is_symlink() for path in (folder.path / "shared").iterdir())
    for place in "shared", f"releases/{old}", f"releases/{new}":
        assert (folder.read(f"{place}/my files/shipped"), folder.read(f"{place}/made/later/one")) == (old, "x")
    assert [path.read_text() for path in folder.path.glob(f"releases/{new}/.unshared/*/my files/shipped")] == [new]

    os.utime(folder.path / "releases" / old, (0, 0))
    folder.run(layout.prune(folder.launch, new))
    assert not (folder.path / "releases" / old).exists()
    assert folder.read("shared/my files/shipped") == old


@pytest.fixture
def other_disk(tmp_path):
    memory = Path("/dev/shm")
    if not memory.is_dir() or memory.stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir=memory) as path:
        yield Path(path)


def test_shared_may_be_a_link_to_another_disk_which_runs_full(folder, other_disk):
    orders = "order" * 10_000
    folder.write("releases/1/db", orders)
    folder.write("releases/1/uploads/photo")
    folder.write("releases/2/run")
    (folder.path / "shared").symlink_to(other_disk)

    def assert_seen_by_both():
        for release in "12":
            assert folder.read(f"releases/{release}/db") == orders
            assert folder.read(f"releases/{release}/uploads/photo") == "x"

    assert folder.link(["db", "uploads/"], "2", "1") == ""
    assert_seen_by_both()

    assert folder.run(join(sh("trap '' XFSZ; ulimit -f 8"), shared_paths.move_out_of_releases(folder.launch)))
    assert_seen_by_both()

    assert folder.move() == folder.move() == ""
    assert_seen_by_both()
    assert names(other_disk) == names(folder.path / "releases/1") == ["db", "uploads"]
    assert not any(path.is_symlink() for path in other_disk.iterdir())


def test_a_file_that_the_app_renames_over_its_link_is_kept(folder):
    for release in "12":
        folder.write(f"releases/{release}/state", "shipped")
    folder.link(["state"], "1")
    folder.move()
    os.utime(folder.path / "shared/state", (0, 0))
    folder.write("saved", "saved")
    (folder.path / "saved").rename(folder.path / "releases/1/state")

    assert folder.link(["state"], "2", "1") == folder.move() == ""

    assert folder.read("releases/2/state") == "saved"


def test_what_cannot_be_shared_is_refused_by_name_and_left_alone(folder, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    for name in "releases/1/both/a", "shared/both/b", "releases/1/file":
        folder.write(name)
    (folder.path / "releases/1/out").symlink_to(outside)

    for path, said in {
        "out/": "out is a link",
        "out/deep/er/": "out is a link",
        "both": "write it as both/",
        "file/": "write it as file.",
        "both/": "exists twice",
    }.items():
        refusal = folder.link([path], "1", "1")
        assert f"The shared path {path} " in refusal
        assert said in refusal

    assert (list(outside.iterdir()), folder.read("releases/1/both/a"), folder.read("shared/both/b")) == ([], "x", "x")


def test_bad_paths_are_refused_when_they_are_saved():
    for paths, said in [
        (["/etc/"], "'/etc/' leaves the release"),
        (["a/../../b"], "'a/../../b' leaves the release"),
        (["./"], "not a plain path"),
        (["a//b"], "not a plain path"),
        (["*.db"], "not a plain path"),
        (["a/", "a"], "overlap"),
        (["a/b/c", "A/"], "'a/b/c' and 'A/' overlap"),
    ]:
        with pytest.raises(ValidationError) as refusal:
            DeploySet(start_command="true", shared_paths=paths).clean()
        assert said in refusal.value.message_dict["shared_paths"][0]


@pytest.mark.slow
def test_files_outlive_a_rollout_a_rollback_to_before_the_key_and_the_target(open_shop, worker, agent):
    shop = open_shop(start_command="sh run", health_check='[ -e "var/uploads/started-$RELEASE_VERSION" ]')
    folder = Path(shop.installs[0].directory)
    for number in range(3):
        versions.upload(SYSTEM, shop.deploy, tar(("run", WRITER), ("number", str(number))))
        shop.configure(shared_paths=["var/uploads/"] if number == 2 else [])
        assert roll_out(agent)["status"] == "succeeded"
    assert names(folder / "current/var/uploads") == ["started-2", "started-3", "stopped-2"]

    assert roll_out(agent, version="1")["status"] == "succeeded"
    control(agent, "stop")
    shop.installs[0].delete()

    expected = [f"{what}-{number}" for what in ("started", "stopped") for number in (1, 2, 3)]
    assert names(folder / "shared/var/uploads") == expected
