"""Where node_check may connect. No script runs in these tests, so nothing is dialled even if a guard fails."""

import pytest
from django.core.exceptions import ValidationError

from stardust_mcp.fleet.models import Health, validate_host_rules
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.connector import Connector
from tests.support import rows
from tests.support.agent import Agent

RULES = ["db.test:5432", "*.api.test", "192.0.2.0/28", "[2001:db8::1]:443"]
ALLOWED = [
    *("http://localhost", "HTTP://LocalHost:81/", "http://127.0.0.9", "http://[::1]", "http://[::ffff:127.0.0.1]"),
    *("http://DB.test:5432", "https://eu.api.test", "http://192.0.2.15:9", "https://[2001:db8:0::1]"),
    "http://peer.test:8080",
]
NEED_SHELL = [
    *("http://db.test", "http://db.test.other.test:5432", "http://api.test", "http://xapi.test", "http://192.0.2.16"),
    *("http://[2001:db8::1]", "http://[::ffff:192.0.2.99]", "http://localhost.other.test", "http://127.0.0.1.test"),
    *("http://other.test#@localhost", "http://other.test?@localhost", "http://other.test/.api.test"),
    *("http://foreign.test", "http://disabled.test", "http://peer", "http://198.51.100.7"),
]
MALFORMED = [
    *("http://localhost@other.test", "http://localhost:80@other.test", "http://other.test\\@localhost"),
    *("http://other.test\\.api.test", "http://{other.test,a}.api.test", "http://other.test%2f.api.test"),
    *("http://127.1", "http://0177.0.0.1", "http://0x7f000001", "http://2130706433", "http://192.0.2.010"),
    *("http://\uff4cocalhost", "http://[::1%25eth0]", "http://[localhost]", "http://", "http:///localhost"),
    *("http://localhost:0", "http://localhost:65536", "http://localhost:8o", "http://localhost:1:2"),
    *("http://localhost/a b", "http://localhost/\r\nHost: x", "http://localhost/\0", "http://-K.api.test"),
    *("file:///etc/hostname", "gopher://localhost/_x", "localhost:80", "-K/tmp/x", "http\u017f://localhost"),
]


@pytest.fixture
def scripts(monkeypatch):
    sent = []

    def run(_connector, _target, script, **_):
        sent.append(script.text)
        raise Failed("It would have run.")

    monkeypatch.setattr(Connector, "run", run)
    return sent


@pytest.fixture
def node(db, scripts):
    for name, fields in {"peer": {}, "disabled": {"enable": False}, "foreign": {"project": rows.project("x")}}.items():
        other = rows.local_node(name, host=f"{name}.test", **fields)
        type(other).objects.filter(pk=other.pk).update(kind="ssh")
    Health.objects.filter(node__name="peer").update(ip="198.51.100.7")
    return rows.local_node(checkable_hosts=RULES)


def kinds(agent, node, urls):
    return {url: agent.refusal("node_check", node_id=node.pk, url=url).kind for url in urls}


def test_read_reaches_loopback_visible_nodes_and_checkable_hosts(node, scripts):
    assert kinds(Agent(node.project), node, ALLOWED) == dict.fromkeys(ALLOWED, "failed")
    assert len(scripts) == len(ALLOWED)


@pytest.mark.parametrize("level", ["read", "operate"])
def test_any_other_host_needs_shell(node, scripts, level):
    agent = Agent(node.project, level=level)
    assert kinds(agent, node, NEED_SHELL) == dict.fromkeys(NEED_SHELL, "forbidden")
    assert agent.refusal("node_check", node_id=node.pk, host="db.test", port=22).error["required_level"] == "shell"
    assert scripts == []


def test_shell_reaches_any_host(node, scripts):
    assert kinds(Agent(node, level="shell"), node, NEED_SHELL) == dict.fromkeys(NEED_SHELL, "failed")


def test_a_url_that_programs_may_read_differently_is_refused(node, scripts):
    agent = Agent(node, level="shell")
    assert kinds(agent, node, MALFORMED) == dict.fromkeys(MALFORMED, "invalid_params")
    for host in ("-e", "a b", "localhost/x", "localhost:80", "$(id)", "127.1", "\ud800"):
        assert agent.refusal("node_check", node_id=node.pk, host=host, port=80).kind == "invalid_params"
    for params in ({}, {"host": "localhost"}, {"url": "http://localhost", "port": 80}):
        assert "either url, or both" in agent.refusal("node_check", node_id=node.pk, **params).message
    assert scripts == []


def test_a_refusal_points_to_a_nodes_host_only_within_the_scope(node):
    def refusal(agent, host):
        return agent.refusal("node_check", node_id=node.pk, host=host, port=80).message

    assert "use its host, peer.test" in refusal(Agent(node.project), "peer")
    narrow = Agent(node)
    assert refusal(narrow, "peer").replace("peer", "none") == refusal(narrow, "none")


@pytest.mark.parametrize("rule", ["*", "http://db.test", "10.0.0.1/8", "db.test:0", "*.192.0.2.1", "10.1", "a b"])
def test_a_bad_rule_is_refused_with_the_forms_that_work(rule):
    with pytest.raises(ValidationError, match="optional :port"):
        validate_host_rules([rule])
