import pytest

from stardust_mcp.releases.models import DeploySet, Install
from tests.support import rows
from tests.teams.people import Person


@pytest.fixture
def shop(db):
    return rows.project("shop")


@pytest.fixture
def bank(db):
    return rows.project("bank")


@pytest.fixture
def node(shop):
    return rows.local_node("web-1", project=shop, upgrade_channels={"security": "true"})


@pytest.fixture
def vault(bank):
    """The other team's node."""
    return rows.local_node("vault-1", project=bank, upgrade_channels={"security": "true"})


@pytest.fixture
def deploy(node, tmp_path):
    commands = dict.fromkeys(("start_command", "stop_command", "status_command"), "true")
    deploy = DeploySet.objects.create(
        name="checkout", app=rows.app(project=node.project), runner="command", directory=str(tmp_path), **commands
    )
    Install.objects.create(deploy=deploy, node=node)
    return deploy


@pytest.fixture
def owner(shop):
    return Person("owner", (shop, "admin"))


@pytest.fixture
def teammate(shop):
    return Person("teammate", (shop, "operator"))


@pytest.fixture
def outsider(bank):
    return Person("outsider", (bank, "admin"))
