"""log_search with an app as the selection."""

from pathlib import Path

from stardust_mcp.releases.models import Install
from tests.support.agent import Agent


def test_an_apps_grant_opens_its_own_logs_and_nothing_else_on_its_nodes(shop, tmp_path):
    install = shop.installs[0]
    folder, node = Path(install.directory), install.node
    folder.mkdir()
    (folder / "app.log").write_text("declined 1\n")
    (folder / "app.log.1").write_text("declined 2\n")
    (tmp_path / "host.log").write_text("declined by the host\n")
    (folder / "app.log.2").symlink_to(tmp_path / "host.log")
    node.readable_paths = [str(tmp_path)]
    node.save()
    agent = Agent(shop.app)

    own = agent.invoke("log_search", app_id="checkout", grep="declined")

    assert [(each["pattern"], each["count"]) for each in own["patterns"]] == [("declined <*>", 2)]
    assert (own["truncated"], own["nodes"][0]["status"]) == (True, "partial")
    for source in ({"path": f"{tmp_path}/host.log"}, {"unit": "ssh"}, {"container": "db"}):
        assert agent.refusal("log_search", app_id="checkout", **source).kind == "forbidden"
    agent.grant(node)
    assert agent.invoke("log_search", app_id="checkout", path=f"{tmp_path}/host.log")["total"] == 1


def test_an_app_with_two_ports_has_both_logs_searched(shop):
    install = shop.installs[0]
    Install.objects.update(alternate_port=1, active_port=1)
    for port in 1, install.port:
        Path(install.directory, f"port-{port}").mkdir(parents=True)
        Path(install.directory, f"port-{port}", "app.log").write_text("declined\n")

    found = Agent(shop.app).invoke("log_search", app_id="checkout", grep="declined")

    assert (found["total"], found["truncated"]) == (2, False)
