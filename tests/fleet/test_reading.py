"""node_logs and node_diagnose."""

from tests.support import stand_ins
from tests.support.agent import Agent


def test_long_lines_are_capped_in_bytes_and_grep_narrows_them(node, logs):
    (logs / "app.log").write_text("".join(f"line-{number:03} {'x' * 3000}\n" for number in range(100)))
    agent, log = Agent(node), {"node_id": "web-1", "path": str(logs / "app.log")}

    whole = agent.invoke("node_logs", **log)
    assert (whole["truncated"], whole["total_bytes"], whole["lines"]) == (True, 301000, 21)
    assert whole["output"].startswith("line-079")
    assert "of 301000 bytes" in whole["message"]

    narrowed = agent.invoke("node_logs", grep="line-007", **log)
    assert (narrowed["truncated"], narrowed["output"]) == (False, f"line-007 {'x' * 3000}\n")


def test_grep_cannot_guess_a_secret(node, logs):
    (logs / "app.log").write_text("password=opensesame\n")
    agent, log = Agent(node), {"node_id": "web-1", "path": str(logs / "app.log")}
    assert agent.invoke("node_logs", **log)["output"] == "password=[MASKED]\n"
    assert agent.invoke("node_logs", grep="opens", **log) == agent.invoke("node_logs", grep="wrong", **log)


def test_a_units_journal_and_a_containers_log_are_read(node, box, engine):
    stand_ins.journalctl(box.programs, "one\ntwo\n")
    engine.logs["web"] = [(1, "served\n")]
    agent = Agent(node)
    assert agent.invoke("node_logs", node_id="web-1", unit="web", lines=1, since="5m")["output"] == "two\n"
    assert agent.invoke("node_logs", node_id="web-1", container="web")["output"] == "served\n"


def test_a_log_has_exactly_one_source(node):
    for sources in ({}, {"unit": "web", "path": "/var/log/syslog"}):
        assert "exactly one" in Agent(node).refusal("node_logs", node_id="web-1", **sources).message


def test_a_log_outside_the_readable_paths_needs_shell(node, tmp_path):
    (tmp_path / "private").write_text("hidden\n")
    log = {"node_id": "web-1", "path": str(tmp_path / "private")}
    assert Agent(node, level="operate").refusal("node_logs", **log).error["required_level"] == "shell"
    assert Agent(node, level="shell").invoke("node_logs", **log)["output"] == "hidden\n"


def test_a_diagnosis_finds_the_failed_unit_and_the_large_folder(node, logs, units):
    for name, size in (("big", 900_000), ("small", 10)):
        (logs / name).mkdir()
        (logs / name / "file").write_bytes(b"x" * size)
    report = Agent(node).invoke("node_diagnose", node_id="web-1", path=str(logs))
    assert report["failed_units"] == ["mail.service"]
    assert [folder["path"] for folder in report["largest_folders"]] == [str(logs), f"{logs}/big", f"{logs}/small"]
    assert node.port in [socket["port"] for socket in report["listening_ports"]]
    assert report["memory"]["total_bytes"] > 0


def test_a_brief_diagnosis_leaves_out_the_readings(node, logs):
    report = Agent(node).invoke("node_diagnose", node_id="web-1", path=str(logs), brief=True)
    assert list(report)[:5] == ["findings", "node_id", "node_name", "not_checked", "largest_folders"]
    assert report.keys().isdisjoint(["top_cpu", "listening_ports"])


def test_a_folder_given_as_a_log_is_called_one(node, logs):
    assert "it is a folder" in Agent(node).refusal("node_logs", node_id="web-1", path=str(logs)).message


def test_the_folders_of_another_path_need_shell(node, tmp_path):
    params = {"node_id": "web-1", "path": str(tmp_path)}
    assert Agent(node).refusal("node_diagnose", **params).error["required_level"] == "shell"
    assert Agent(node, level="shell").invoke("node_diagnose", **params)["largest_folders"][0]["path"] == str(tmp_path)
