"""`ref`, on real git repositories."""

import tarfile

import pytest
from django.core.exceptions import ValidationError

from stardust_mcp.access import approvals
from stardust_mcp.access.principal import for_operator
from stardust_mcp.access.scope import Level
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import DeploySet, Job, Pipeline, Version
from tests.releases.calls import finish
from tests.releases.test_approval import PERSON, ask


@pytest.fixture
def commits(shop):
    """`main` has one, two and a merge. Each of the others is a single commit beside it, on no branch at first."""
    made = {"one": shop.git("rev-parse", "HEAD"), "two": shop.commit("two")}
    for name in ("tagged", "branched", "fork", "dangling", "merged"):
        shop.git("switch", "--detach", made["one"])
        made[name] = shop.commit(name)
    shop.git("switch", "main")
    shop.git("merge", "--strategy=ours", "--message", "A merge", made["merged"])
    shop.git("tag", "--annotate", "--message", "The first", "v1", made["tagged"])
    shop.git("update-ref", "refs/pull/1/head", made["fork"])
    shop.configure(allowed_refs=["v*", "release/*"])
    return made


def build(agent, ref):
    return agent.invoke("deploy_compile", deploy_id="checkout", ref=ref, timeout=120)


def built(agent, ref, file="edition"):
    job = build(agent, ref)
    assert job["status"] == "succeeded", job
    with versions.open_archive(Version.objects.get(name=job["version"])) as stored, tarfile.open(fileobj=stored) as tar:
        return tar.extractfile(f"./{file}").read().decode().strip()


def shown(approval_id):
    return approvals.pending().get(pk=approval_id).previews["calls"][0]["parts"][0]["text"]


def test_a_pipeline_ships_a_tag(shop, commits, worker, agent):
    Pipeline.objects.create(name="main", deploy=shop.deploy, auto_deploy=True)
    assert "is empty" in agent.refusal("pipeline_trigger", pipeline_id="main", ref="").message

    run = agent.invoke("pipeline_trigger", pipeline_id="main", ref="v1", timeout=120)

    assert (run["status"], run["ref"], run["commit_id"]) == ("Success", "v1", commits["tagged"])
    assert shop.editions() == ["tagged"]


def test_a_commit_of_the_branch_is_built_and_no_other(shop, commits, worker, agent):
    shop.configure(allowed_refs=["*", "*/*/*"])
    shop.git("branch", commits["two"], commits["fork"])
    shop.git("update-ref", "refs/heads/x/refs/tags/v9", commits["fork"])

    assert built(agent, commits["two"].upper()) == "two"
    for ref, cause in [
        (commits["fork"], "not a commit of main"),
        (commits["dangling"][:12], "not a commit of main"),
        (commits["merged"], "name the merge commit"),
        ("pull/1/head", "has no refs/heads/pull/1/head"),
        ("v9", "has no"),
    ]:
        assert cause in build(agent, ref)["message"]
    assert Version.objects.count() == 1


def test_a_name_that_cannot_be_allowed_makes_no_job(shop, agent):
    shop.configure(allowed_refs=["v*", "refs/tags/rc-*"])
    malformed = ["--upload-pack=id", "+v1", "v1:x", "v1^", "v1~1", "v1..v2", "v*", "v@{1}", "v 1", "v\n1", "HEAD"]
    malformed += ["refs/pull/1/head", "refs/tags/../pull/1/head", "refs/tags/", "v" * 201, " "]
    for ref in malformed:
        assert "must be a commit's id" in agent.refusal("deploy_compile", deploy_id="checkout", ref=ref).message, ref
    for ref in ["next", "V1", "vendor/update", "refs/heads/rc-1", "abc12"]:
        assert "allowed_refs: v*" in agent.refusal("deploy_compile", deploy_id="checkout", ref=ref).message, ref
    packaging = agent.refusal("deploy_compile", deploy_id="checkout", ref="v1", action="Package-Upload")
    assert "takes no 'ref'" in packaging.message
    assert not Job.objects.exists()

    jobs = [agent.invoke("deploy_compile", deploy_id="checkout", ref=ref) for ref in ("v1", "v2", "main", "v1")]
    assert [job["repeated"] for job in jobs] == [False, False, False, True]


@pytest.mark.slow
def test_a_name_with_two_meanings_must_be_given_in_full(shop, commits, worker, agent):
    shop.git("branch", "v1", commits["branched"])
    shop.git("branch", commits["one"][:8], commits["branched"])
    shop.configure(allowed_refs=["*"], build_command="git describe --always >described")

    assert "refs/heads/v1 or refs/tags/v1" in build(agent, "v1")["message"]
    assert "ambiguous" in build(agent, commits["one"][:8])["message"]
    assert built(agent, "refs/heads/v1") == "branched"
    shop.configure(allowed_refs=["refs/tags/v*"])
    assert built(agent, "v1", "described") == "v1"


def test_a_glob_that_is_withdrawn_stops_a_job_that_waits(shop, commits, agent, request):
    job = agent.invoke("deploy_compile", deploy_id="checkout", ref="v1")
    shop.configure(allowed_refs=[])
    request.getfixturevalue("worker")

    assert "is not allowed" in finish(agent, job)["message"]


def test_an_approval_shows_the_commit_with_its_message_and_holds_for_no_other(shop, commits, agent, request):
    Node.objects.update(approval=Level.OPERATE)
    params = {"deploy_id": "checkout", "ref": "v1"}
    head = ask(agent, "deploy_compile", deploy_id="checkout")
    assert shown(head) == f"Commit {shop.git('rev-parse', 'HEAD')}\nA merge"
    first = ask(agent, "deploy_compile", **params)
    assert shown(first) == f"Commit {commits['tagged']}\nEdition tagged"
    approvals.decide(for_operator(PERSON), first, approve=True)

    shop.git("tag", "--force", "v1", commits["branched"])
    second = ask(agent, "deploy_compile", **params)
    assert shown(second) == f"Commit {commits['branched']}\nEdition branched"
    approvals.decide(for_operator(PERSON), second, approve=True)
    job = agent.invoke("deploy_compile", **params)
    shop.git("tag", "--force", "v1", commits["fork"])
    request.getfixturevalue("worker")

    assert f"approval was for commit {commits['branched']}, but v1 is at" in finish(agent, job)["message"]
    assert not Version.objects.exists()


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "filters"), [("0", "false"), ("0", "true"), ("2", "true")])
def test_refs_with_submodules_on_older_and_newer_servers(
    open_shop, worker, agent, tmp_path, protocol, filters, monkeypatch
):
    config = tmp_path / "gitconfig"
    config.write_text(f'[protocol]\nversion = {protocol}\n[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    shop = open_shop(allowed_refs=["v*"], build_command="git config protocol.version >>library/edition")
    shop.git("config", "uploadpack.allowFilter", filters)
    shop.git("clone", ".", str(tmp_path / "library"))
    shop.git("submodule", "add", str(tmp_path / "library"), "library")
    earlier = shop.commit("two")
    shop.git("switch", "--detach")
    shop.commit("tagged")
    shop.git("tag", "--annotate", "--message", "The first", "v1")
    shop.git("switch", "main")
    shop.commit("three")
    Node.objects.update(approval=Level.OPERATE)

    for ref, edition in (earlier[:7], "two"), ("v1", "tagged"):
        asked = ask(agent, "deploy_compile", deploy_id="checkout", ref=ref, timeout=120)
        assert shown(asked).endswith(f"\nEdition {edition}")
        approvals.decide(for_operator(PERSON), asked, approve=True)
        assert built(agent, ref, "library/edition") == f"one{protocol}"
        assert Version.objects.last().commit_log == f"Edition {edition}"


@pytest.mark.parametrize("glob", ["refs/pull/*", "refs/*", "-v*", "v*, rc*", "v*,rc*", "^v.*", "release/"])
def test_a_glob_that_names_no_tags_or_branches_is_refused(glob):
    DeploySet(start_command="true", allowed_refs=["v[0-9]*", "refs/tags/*"]).clean()
    with pytest.raises(ValidationError, match=r"allowed_refs.*is not one glob"):
        DeploySet(start_command="true", allowed_refs=[glob]).clean()


def test_the_admin_builds_a_ref(shop, admin_client):
    shop.configure(allowed_refs=["v*"])
    page = f"/admin/releases/deployset/{shop.deploy.pk}/build-ref/"
    assert "is not allowed" in admin_client.post(page, {"ref": "next"}).text
    admin_client.post(page, {"ref": "v1"})
    assert Job.objects.get().spec["ref"] == "v1"
