"""The manual agrees with the code."""

import re
import shutil

import pytest

from docs.generate_actions import reference
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.inventory import inventory_file
from stardust_mcp.inventory.apply import apply
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import Install
from tests.support import rows
from tests.support.agent import Agent
from tests.support.load import post
from tests.support.server import ROOT, Server

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/writing-an-action.md").read_text(), re.DOTALL)[1]


def test_the_reference_of_actions_is_fresh():
    assert (ROOT / "docs/actions.md").read_text() == reference(), "run `make reference`"


def test_the_settings_page_has_every_setting_and_no_page_has_another():
    source = "".join(path.read_text() for path in ROOT.glob("stardust_mcp/**/*.py"))
    settings = set(re.findall(r'"(STARDUST_[A-Z_]+)"', source))
    assert set(re.findall(r"STARDUST_[A-Z_]+", (ROOT / "docs/settings.md").read_text())) == settings
    for page in PAGES:
        assert set(re.findall(r"STARDUST_(?!TEST_)[A-Z_]+", page.read_text())) <= settings, page.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", ["releases.md", "zero-downtime.md"])
def test_the_first_inventory_of_a_page_applies_to_an_empty_server(db, page):
    printed = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1].encode()

    apply(SYSTEM, inventory_file.parse(printed, page))

    assert Install.objects.get().node.name == "web-1"
    with pytest.raises(Failed, match="put quotes around a URL"):
        inventory_file.parse(printed.replace(b'"', b""), page)


def as_dropped_file(folder):
    for name in ("actions", "stardust_mcp", "templates"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "manage.py", folder)
    (folder / "actions/node/find_user.py").write_text(EXAMPLE)
    return Server("--no-worker", checkout=folder)


def as_extra_app(folder):
    (folder / "house_actions").mkdir()
    (folder / "house_actions/__init__.py").touch()
    (folder / "house_actions/mcp_actions.py").write_text(EXAMPLE)
    return Server("--no-worker", PYTHONPATH=folder, STARDUST_EXTRA_APPS="house_actions")


@pytest.mark.parametrize("serve", [as_dropped_file, as_extra_app])
@pytest.mark.slow
def test_the_example_action_works(db, tmp_path, serve):
    node = rows.local_node()
    agent, outsider = Agent(node), Agent()
    with serve(tmp_path) as server:

        def find(who, user):
            return post(server, who.secret, "node_find_user", node_id=node.name, user=user)[1]

        assert find(agent, "root") == {"uid": 0}
        assert find(agent, "root; true")["error"]["message"].startswith("Could not find the user")
        assert find(outsider, "root")["error"]["kind"] == "forbidden"
