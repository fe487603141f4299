"""Errors began at some time. Name the commonest new one across the fleet, and the change that came before it."""

import gzip
import uuid
from datetime import datetime, timedelta

from django.utils import timezone

from stardust_mcp.configs.models import ConfigVersion
from tests.support import rows
from tests.support.agent import Agent


def publish(at, **configs):
    Agent(rows.project(), level="operate").invoke("config_set", app_id="checkout", configs=configs, publish=True)
    ConfigVersion.objects.filter(pk=ConfigVersion.objects.latest("pk").pk).update(create_time=at)


def write_logs(folder, now, *, has_new_error):
    """Six hours in three files. An old error is the commonest, and the new one began before the last rotation."""
    lines = []
    for minute in range(360):
        at = f"{now - timedelta(minutes=360 - minute):%Y-%m-%dT%H:%M:%SZ}"
        lines.append([f"{at} INFO order {minute} took {minute % 90}ms", f"{at} ERROR cache miss for user {minute * 7}"])
        if minute >= 200 and has_new_error:
            lines[-1].append(f"{at} ERROR pool exhausted after {minute}ms request={uuid.UUID(int=minute**16 % 2**128)}")
        if minute >= 340:
            lines[-1].append(f"{at} ERROR retry {minute} gave up")
    oldest, older, current = (
        "".join(f"{line}\n" for each in lines[n : n + 120] for line in each) for n in (0, 120, 240)
    )
    folder.mkdir()
    (folder / "app.log.2.gz").write_bytes(gzip.compress(oldest.encode()))
    (folder / "app.log.1").write_text(older)
    (folder / "app.log").write_text(current)


def test_the_commonest_new_error_and_the_change_before_it(on_call, ssh_nodes, tmp_path):
    now = timezone.now().replace(microsecond=0)
    nodes = ssh_nodes(3, tags=["web"], readable_paths=lambda home: [f"{home}/log"])
    for node in nodes:
        write_logs(node.sshd.home / "log", now, has_new_error=node != nodes[0])
    rows.app()
    publish(now - timedelta(hours=5), GREETING="Hello")
    publish(now - timedelta(minutes=162), POOL_SIZE="2")
    publish(now - timedelta(hours=1), GREETING="Hi")
    agent = on_call()

    found = agent.invoke("log_search", tag="web", path=f"{tmp_path}/*/home/log/app.log", grep="ERROR", since="12h")
    start_of_logs = min(each["first_seen"] for each in found["patterns"])
    new = next(each for each in found["patterns"] if each["first_seen"] > start_of_logs)
    cause = agent.invoke("recent_changes", end=new["first_seen"])["records"][0]

    assert (found["total"], found["truncated"]) == (3 * 360 + 2 * 160 + 3 * 20, False)
    assert new["pattern"] == "<*> ERROR pool exhausted after <*> request=<*>"
    assert (new["count"], new["node_ids"]) == (2 * 160, [node.pk for node in nodes[1:]])
    assert datetime.fromisoformat(new["first_seen"]) == now - timedelta(minutes=160)
    assert "POOL_SIZE" in cause["detail"]
