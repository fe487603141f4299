import hashlib
import os
import tarfile

import pytest

from stardust_mcp.jobs import context
from stardust_mcp.releases.models import Step, Version
from tests.releases.calls import finish, publish
from tests.support.programs import eventually, require

pytestmark = pytest.mark.usefixtures("worker")


def build(agent, **params):
    return agent.invoke("deploy_compile", **{"deploy_id": "checkout", "timeout": 120} | params)


def names(version):
    with tarfile.open(Version.objects.get(name=version).archive.path) as archive:
        return sorted(archive.getnames())


def test_a_build_stores_the_checkout_without_git_with_its_hash_and_commit(shop, agent):
    assert build(agent)["version"] == "1"

    (listed,) = agent.invoke("deploy_list_versions", deploy_id="checkout")["records"]
    stored = Version.objects.get().archive.read()
    assert (listed["hash"], listed["size"]) == (hashlib.sha256(stored).hexdigest(), len(stored))
    assert (listed["commit_id"], listed["commit_log"]) == (shop.git("rev-parse", "HEAD"), "Edition one")
    assert names("1") == [".", "./edition", "./server.py", "./sick-ports"]
    assert shop.editions() == [None]


@pytest.mark.slow
def test_each_build_starts_clean_and_package_upload_takes_the_last_finished_one(shop, agent):
    shop.configure(build_command='mkdir -p "out dir" && touch "out dir/$(cat edition)"', output_path="out dir")
    build(agent)
    shop.commit("two")

    assert names(build(agent, action="Package-Upload")["version"]) == [".", "./one"]
    assert names(build(agent)["version"]) == [".", "./two"]
    shop.configure(build_command="mkdir 'out dir'; touch 'out dir/half'; exit 3")
    assert "exit code 3" in build(agent)["message"]
    assert "did not finish" in build(agent, action="Package-Upload")["message"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"branch": "nowhere"}, "nowhere not found"),
        ({"repository": "--upload-pack=false"}, "does not exist"),
        ({"output_path": "dist"}, "left no folder dist"),
        ({"build_command": "mkdir -p dist/assets", "output_path": "dist"}, "holds no files"),
        ({"build_command": "sleep 600", "build_timeout": 1}, "timed out"),
    ],
)
def test_a_failed_build_says_why_and_stores_nothing(shop, agent, fields, said):
    shop.configure(**fields)

    job = build(agent)

    assert (job["status"], Version.objects.count()) == ("failed", 0)
    assert said in job["message"]


def test_an_output_past_the_size_limit_is_refused(shop, agent, settings):
    settings.STARDUST_MAX_ARCHIVE_BYTES = 100_000
    shop.configure(build_command="head -c 300000 /dev/urandom >noise")

    assert "STARDUST_MAX_ARCHIVE_BYTES" in build(agent)["message"]


def test_the_log_is_live_bounded_and_stored_masked(shop, agent, tmp_path, monkeypatch):
    monkeypatch.setattr(context, "BUILD_LOG_BYTES", 4000)
    publish(agent, DB_PASSWORD="plum-tree-42")
    gate = tmp_path / "gate"
    shop.configure(
        build_command=f"seq 50000; printf 'got plum-tree-42 \\0\\n'; until [ -e {gate} ]; do sleep 0.1; done"
    )
    job = build(agent, timeout=0)

    eventually(lambda: "got [MASKED]" in agent.invoke("job_get", job_id=job["job_id"])["log"])
    gate.touch()

    assert finish(agent, job)["status"] == "succeeded"
    stored = Step.objects.get().log
    assert stored.startswith("[earlier lines were cut]")
    assert len(stored) < 4100
    assert "50000\ngot [MASKED]" in stored


@pytest.fixture
def lfs_file(shop, monkeypatch):
    """Committed through git-lfs, on a machine where nobody has run `git lfs install`."""
    require("git-lfs")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    shop.git("lfs", "install", "--local")
    shop.git("lfs", "track", "*.bin")
    (shop.repository / "model.bin").write_bytes(b"weights")
    shop.commit("two")
    assert shop.git("show", "HEAD:model.bin").startswith("version https://git-lfs")


def test_a_file_in_git_lfs_is_shipped_itself(shop, agent, lfs_file):
    with tarfile.open(Version.objects.get(name=build(agent)["version"]).archive.path) as archive:
        assert archive.extractfile("./model.bin").read() == b"weights"


@pytest.mark.parametrize(("cause", "said"), [("no program", "install git-lfs"), ("skipped", "is a Git LFS pointer")])
def test_a_build_that_gets_only_a_pointer_fails_and_names_lfs(
    shop, agent, lfs_file, monkeypatch, tmp_path, cause, said
):
    if cause == "skipped":
        monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    else:
        (tmp_path / "git-lfs").symlink_to(require("false"))
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    job = build(agent)

    assert (job["status"], Version.objects.count()) == ("failed", 0)
    assert said in job["message"]


def test_a_submodule_that_was_not_fetched_and_a_link_out_of_the_output_are_named(shop, agent):
    shop.git("update-index", "--add", "--cacheinfo", f"160000,{shop.git('rev-parse', 'HEAD')},the theme")
    shop.git("commit", "--message", "Add a repository that .gitmodules does not list")
    assert "The submodule ./the theme was not fetched" in build(agent)["message"]

    shop.configure(build_command="mkdir dist; cd dist; touch a; ln -s a b; ln -s ../edition c", output_path="dist")
    (step,) = build(agent)["steps"]

    assert step["message"].endswith("not fetched: ./the theme. Linked from the output, but not in it: ./edition.")
