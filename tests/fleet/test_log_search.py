"""log_search across nodes. tests/remote has the search of one."""

from tests.support import rows, stand_ins
from tests.support.agent import Agent
from tests.support.programs import free_port


def counts(result):
    return [(each["pattern"], each["count"]) for each in result["patterns"]]


def test_patterns_are_added_up_over_nodes_and_one_that_is_down_is_named(node, box, logs):
    (logs / "app.log").write_text(
        "2024-03-01T12:00:00Z error: disk 1\n2024-03-01T12:00:09Z error: disk 2\n2024-03-01T12:00:05Z error: late\n"
    )
    twin = rows.ssh_node(box, "web-2", readable_paths=[str(logs)], tags=["web"])
    down = rows.ssh_node(box, "web-3", readable_paths=[str(logs)], tags=["web"], port=free_port())
    closed = rows.ssh_node(box, "web-4", readable_paths=[], tags=["web"])
    rows.ssh_node(box, "theirs", readable_paths=[str(logs)], tags=["web"], project=rows.project("other"))
    agent, search = Agent(node.project), {"tag": "web", "path": f"{logs}/app.log", "grep": "error"}

    result = agent.invoke("log_search", **search)

    assert result["patterns"][0] == {
        "pattern": "<*> error: disk <*>",
        "count": 4,
        "first_seen": "2024-03-01T12:00:00+00:00",
        "last_seen": "2024-03-01T12:00:09+00:00",
        "node_ids": [node.pk, twin.pk],
        "example": "2024-03-01T12:00:00Z error: disk 1",
        "file": f"{logs}/app.log",
    }
    assert (result["total"], result["truncated"]) == (6, True)
    assert "at least 6" in result["message"]
    statuses = {each["node_id"]: each["status"] for each in result["nodes"]}
    assert statuses == {node.pk: "ok", twin.pk: "ok", down.pk: "unreachable", closed.pk: "error"}
    assert "outside the readable_paths" in result["nodes"][3]["error"]

    newest = agent.invoke("log_search", **search, order="newest", limit=1)
    assert (counts(newest), newest["total_patterns"]) == ([("<*> error: late", 2)], 2)
    assert "limit" in newest["message"]


def test_the_reply_stays_within_max_bytes(node, logs):
    (logs / "app.log").write_text("".join(f"{letter * 300}\n" for letter in "ghijklmn"))
    result = Agent(node).invoke("log_search", node_ids=[node.pk], path=f"{logs}/app.log", max_bytes=2000)
    assert (len(result["patterns"]), result["total"], result["truncated"]) == (2, 8, False)


def test_a_journal_and_a_container_are_searched(node, box, engine):
    journal = (
        "-- Boot 1f --\n2024-03-01T12:00:00+0000 alpha web[1]: lost 1\n2024-03-01T12:00:01+0000 beta web[2]: lost 2\n"
    )
    stand_ins.journalctl(box.programs, journal)
    engine.logs["web"] = [
        (2, "2024-03-01T12:00:00.123456789Z lost\n"),
        (1, "2024-03-01T12:00:01.000000000Z not lost\n"),
    ]
    agent, nodes = Agent(node), {"node_ids": ["web-1"]}

    period = {"since": "2024-03-01T00:00:00Z", "until": "2024-03-02T00:00:00Z"}
    assert counts(agent.invoke("log_search", **nodes, unit="web", **period)) == [("<*> web[<*>]: lost <*>", 2)]
    assert stand_ins.calls(box.programs, "journalctl")[-1].endswith("--since=@1709251200 --until=@1709337601")
    (lost,) = agent.invoke("log_search", **nodes, container="web", grep="^lost")["patterns"]
    assert (lost["count"], lost["last_seen"]) == (1, "2024-03-01T12:00:00+00:00")
    assert "No such container" in agent.invoke("log_search", **nodes, container="absent")["nodes"][0]["error"]


def test_other_paths_need_shell(node, logs, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/app.log").write_text("hidden\n")
    (logs / "app.log").write_text("shown\n")
    operator, search = Agent(node, level="operate"), {"node_ids": [node.pk], "path": f"{tmp_path}/private/*"}

    assert operator.refusal("log_search", **search).error["required_level"] == "shell"
    assert counts(Agent(node, level="shell").invoke("log_search", **search)) == [("hidden", 1)]
    wide = operator.invoke("log_search", node_ids=[node.pk], path=f"{tmp_path}/*/app.log")
    assert counts(wide) == [("shown", 1)]
    assert "only inside" in wide["message"]


def test_an_empty_result_says_why(node, logs):
    (logs / "app.log").write_text("2024-03-01T12:00:00Z ERROR\n")
    agent = Agent(node)

    def search(**params):
        return agent.invoke("log_search", **{"node_ids": [node.pk], "path": f"{logs}/app.log"} | params)

    assert "outside the period" in search(since="1h")["message"]
    assert "ignore_case" in search(grep="error")["message"]
    assert "no such file" in search(path=f"{logs}/*.txt")["nodes"][0]["error"]


def test_bad_input_is_refused_with_its_cause(node, logs, monkeypatch):
    monkeypatch.setattr("stardust_mcp.remote.log_search.grep._CPU_SECONDS", 0.2)
    (logs / "app.log").write_text("a" * 100 + "!\n")
    agent, good = Agent(node.project), {"node_ids": [node.pk], "path": f"{logs}/app.log"}
    causes = {
        "exactly one of node_ids, tag, project_id and app_id": [{"path": "/x"}, good | {"tag": "web"}],
        "exactly one of unit, path and container": [{"tag": "web"}, good | {"unit": "web"}],
        "not a regular expression: missing )": [good | {"grep": "failed (timeout"}],
        "backtracks too much": [good | {"grep": "(a+)+$"}],
        "absolute path": [good | {"path": "*.log"}],
        "Invalid service name": [{"tag": "web", "unit": "--flush"}],
        "neither an ISO 8601 time": [good | {"since": "last night"}],
        "later than until": [good | {"since": "1h", "until": "2h"}],
    }
    for cause, calls in causes.items():
        for params in calls:
            refusal = agent.refusal("log_search", **params)
            assert (refusal.kind, cause in refusal.message) == ("invalid_params", True), refusal


def test_shell_searches_a_path_that_is_readable_on_only_some_nodes(node, box, logs):
    (logs / "app.log").write_text("shown\n")
    rows.ssh_node(box, "web-2", readable_paths=[])
    search = {"node_ids": ["web-1", "web-2"], "path": f"{logs}/app.log"}

    assert counts(Agent(node.project, level="shell").invoke("log_search", **search)) == [("shown", 2)]
