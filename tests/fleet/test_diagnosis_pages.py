import pytest

from stardust_mcp.fleet.models import Node
from tests.support import rows
from tests.support.listener import closed_port
from tests.support.tls import Authority
from tests.teams.people import Person, url


@pytest.fixture
def viewer(db):
    return Person("vic", (rows.project(), "viewer"))


def test_a_viewer_sees_findings_and_an_outsider_does_not(viewer, node, units):
    page = viewer.press(node, "diagnose").text
    assert "Failed units: mail.service" in page
    assert Person("out", (rows.project("bank"), "admin")).press(node, "diagnose").status_code == 404


def test_a_viewer_checks_a_url_and_a_port(viewer, node, tmp_path):
    with Authority(tmp_path).server(lambda _: "ok", name="<b>.test", days_left=-1) as server:
        page = viewer.press(node, "check_from", url=server.url).text
    assert ("Its certificate expired" in page, "&lt;b&gt;.test" in page, "<b>.test" in page) == (True, True, False)
    assert "failed at tcp" in viewer.press(node, "check_from", host="127.0.0.1", port=closed_port()).text
    assert "Give either url" in viewer.press(node, "check_from").text


def test_a_viewer_compares_the_nodes_of_their_own_project(viewer, node, box, logs):
    (logs / "app.conf").write_text("a\n")
    rows.ssh_node(box, "web-2", readable_paths=[], tags=["web"])
    rows.ssh_node(box, "vault-1", project=rows.project("bank"), tags=["web"])
    page = viewer.client.post(url(Node, "compare"), {"tag": "web", "path": f"{logs}/app.conf"}).text
    assert ("<h3>web-1</h3>" in page, "readable_paths of web-2" in page, "vault-1" in page) == (True, True, False)
