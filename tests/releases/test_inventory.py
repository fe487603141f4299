import pytest

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.inventory.apply import apply
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import DeploySet, Install
from tests.support import rows

SET = {"name": "checkout", "start_command": "./run", "directory": "/srv/checkout", "targets": [{"node": "web-1"}]}


@pytest.fixture(autouse=True)
def _rows(db):
    rows.app(), rows.local_node("web-1"), rows.local_node("web-2")


def test_targets_inherit_and_override_and_a_second_apply_changes_nothing(agent):
    targets = ["web-1", {"Node": "WEB-2", "port": "81"}]
    document = {
        "deploys": [SET | {"port": "80", "targets": targets}],
        "pipelines": [{"name": "main", "deploy": "checkout", "auto_deploy": "yes", "secret": "hush-hush"}],
    }
    assert [change.verb for change in apply(SYSTEM, document)] == ["created"] * 2
    assert [change.verb for change in apply(SYSTEM, document)] == ["unchanged"] * 2

    assert [install.configured.port for install in Install.objects.order_by("pk")] == [80, 81]
    pipeline = agent.tool("get_resource", resource_type="pipeline", resource_id="main")
    assert (pipeline["branch"], pipeline["has_secret"], len(pipeline["deploy_node_ids"])) == ("main", True, 2)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"runner": "systemd"}, "unit: The systemd runner needs this"),
        ({"runner": "docker", "container": "-x"}, "container: Use letters"),
        ({"directory": "/"}, "directory: Give the absolute path"),
        ({"directory": None}, "targets: directory: Give one"),
        ({"output_path": "../up"}, "inside the checkout"),
        ({"branch": "--force"}, "git branch"),
        ({"health_check": "http://127.0.0.1:{port}/"}, "port: The health check uses"),
        ({"targets": ["web-1", "web-1"]}, "listed twice"),
        ({"targets": [{"node": "web-9"}]}, "no node named 'web-9'"),
        ({"targets": [{"node": "web-1", "prot": "1"}]}, "Did you mean"),
        ({"targets": "web-1"}, "Expected a list"),
        ({"name": "other"}, "no app named 'other'"),
    ],
)
def test_a_faulty_set_is_refused_with_its_cause(fields, said):
    with pytest.raises(Failed, match=said):
        apply(SYSTEM, {"deploys": [SET | fields]})

    assert not DeploySet.objects.exists()


def test_two_sets_cannot_share_a_folder_on_a_node():
    with pytest.raises(Failed, match="uses this folder"):
        apply(SYSTEM, {"deploys": [SET, SET | {"name": "staging", "app": "checkout", "directory": "/srv/checkout/"}]})


def test_a_set_cannot_provide_another_projects_service():
    rows.app("theirs", project=rows.project("other"))

    with pytest.raises(Failed, match="service: This service belongs to another project"):
        apply(
            SYSTEM, {"deploys": [SET | {"service": "api"}, {"name": "theirs", "start_command": "x", "service": "API"}]}
        )


@pytest.mark.parametrize("credentials", ["user:plum-tree-42-and-more", "plum-tree-42-and-more"])
def test_credentials_in_a_repository_are_neither_shown_nor_searched(agent, credentials):
    apply(SYSTEM, {"deploys": [SET | {"repository": f"https://{credentials}@git.example/shop.git"}]})

    assert agent.invoke("deploy_list", keyword="git.example")["records"][0]["repository"].endswith(
        "[MASKED]@git.example/shop.git"
    )
    assert agent.invoke("deploy_list", keyword="plum")["total"] == 0
    assert current_masker().text("git said plum-tree-42-and-more") == "git said [MASKED]"
