"""A command's page, and cancelling a call that has no such page."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.core.waiting import wait_until
from tests.admin.pages import open_form
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def send(db):
    node = rows.local_node()
    agent = Agent(node, level="shell")

    def to_its_page(command, **params):
        sent = agent.invoke("node_send_command", node_id=node.pk, command=command, **params)
        return f"/admin/fleet/command/{sent['command_id']}/"

    return to_its_page


def test_the_page_refreshes_until_the_command_has_ended(admin_client, send):
    url = send("true", timeout=0)
    assert f'hx-get="{url}progress/"' in admin_client.get(f"{url}change/").text
    assert "HX-Refresh" not in admin_client.get(f"{url}progress/")

    admin_client.post(f"{url}cancel/")

    assert admin_client.get(f"{url}progress/")["HX-Refresh"] == "true"
    assert "progress/" not in admin_client.get(f"{url}change/").text


def test_long_output_keeps_its_end_masked_and_loses_its_colours(admin_client, send, worker):
    ending = r"printf '\033[1;31m%s\033[0m\033]0;title\007 password=%s\n' RED$((6*7)) hunter$((1000+1))"
    url = send(f"seq 1000 >&2; seq 100000; {ending}", max_bytes=1024, timeout=60)

    page = admin_client.get(f"{url}change/").text
    stdout, stderr = (admin_client.get(f"{url}download-{name}/") for name in ("stdout", "stderr"))

    assert ("100000\nRED42 password=[MASKED]" in page, "U+001B" in page) == (True, False)
    assert stdout["Content-Disposition"].startswith("attachment")
    assert (stdout.text[:4], "bytes cut" in stdout.text, "hunter1001" in stdout.text) == ("1\n2\n", True, False)
    assert stderr.text.split() == [str(number) for number in range(1, 1001)]


@pytest.mark.slow
def test_a_running_remote_exec_is_cancelled_from_its_row_of_the_audit(admin_client, staff, tmp_path):
    agent, marker = Agent(rows.local_node(), level="shell"), tmp_path / "pid"
    params = {"target": "local", "command": f"echo $$ > {marker}; exec sleep 40", "timeoutMs": 60_000}
    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(agent.result, "invoke_action", action_name="remote_exec", params=params)
        assert wait_until(lambda: marker.exists() and marker.read_text(), 30)
        entry = Entry.objects.get(action="remote_exec")
        url = f"/admin/audit/entry/{entry.pk}/"

        assert staff("view_entry").post(f"{url}cancel/").status_code == 403
        admin_client.post(f"{url}cancel/", open_form(admin_client, f"{url}change/", f"{url}cancel/"))

        assert "cancelled" in str(call.result())
    process = Path("/proc", marker.read_text().strip(), "cmdline")
    assert wait_until(lambda: not (process.exists() and process.read_bytes()), 10)
    assert "has ended already" in admin_client.post(f"{url}cancel/", follow=True).text
    assert Entry.objects.get(action="call_cancel").actor_name == "admin"
