import pytest

from stardust_mcp.access.models import Membership
from stardust_mcp.changes.models import Change
from stardust_mcp.configs import published
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually

LIST = "/admin/changes/change/"


@pytest.fixture
def member(app, client, django_user_model):
    def log_in(role):
        user = django_user_model.objects.create_user(role)
        Membership.objects.create(project=app.project, user=user, role=role)
        client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        return client

    return log_in


def test_an_operator_reads_a_diff_and_reverts_it_and_a_viewer_only_reads(app, operator, member, worker):
    params = {"app_id": app.pk, "configs": {"BANNER": "<b>Sale</b>"}, "publish": True}
    change_id = operator.tool("invoke_action", action_name="config_set", params=params, reason="<i>Why</i>")[
        "change_id"
    ]
    page, button = f"{LIST}{change_id}/change/", f"{LIST}{change_id}/revert/"

    viewer = member("viewer")
    text = viewer.get(page).text
    assert '<span class="sd-added">+BANNER=&lt;b&gt;Sale&lt;/b&gt;' in text
    assert ("&lt;i&gt;Why&lt;/i&gt;" in text, button in text, viewer.post(button).status_code) == (True, False, 403)
    assert page in viewer.get(f"/admin/catalog/app/{app.pk}/change/").text

    person = member("operator")
    assert button in person.get(page).text
    assert person.post(button)["Location"].startswith("/admin/releases/job/")
    eventually(lambda: Change.objects.filter(reverts=change_id, status="succeeded", actor_name="operator").exists())
    assert published.environment(app).variables == {}
    assert button not in person.get(page).text


def test_a_member_sees_their_own_nodes_and_only_an_admin_a_commands_text(app, member):
    ours, theirs = rows.local_node("web-1"), rows.local_node("theirs", project=rows.project("other"))
    agent = Agent.with_everything()
    both = agent.invoke("node_run_many", node_ids=[ours.pk, theirs.pk], command="echo zebra")["change_id"]
    foreign = agent.invoke("node_run_many", node_ids=[theirs.pk], command="true")["change_id"]

    person = member("operator")
    listed, page = person.get(f"{LIST}?nodes__id__exact={ours.pk}").text, person.get(f"{LIST}{both}/change/").text

    assert (f"{LIST}{both}/" in listed, f"{LIST}{foreign}/" in person.get(LIST).text) == (True, False)
    assert [word for word in ("web-1", "theirs", "zebra") if word in listed + page] == ["web-1"]
    assert f"{LIST}?nodes__id__exact={ours.pk}" in person.get(f"/admin/fleet/node/{ours.pk}/change/").text
    assert "echo zebra" in member("admin").get(f"{LIST}{both}/change/").text
