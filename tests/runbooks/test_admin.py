import pytest

from stardust_mcp.access.models import Approval
from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.models import Job
from stardust_mcp.runbooks.models import Runbook
from tests.runbooks.writing import write
from tests.support import rows
from tests.teams.people import Person

PARAMS = {
    "area": {"type": "string", "enum": ["pages", "images"], "description": "<b>Which</b>"},
    "days": {"type": "integer", "default": 7},
    "deep": {"type": "boolean", "default": True},
    "phrase": {"type": "string", "pattern": r"\w+", "secret": True},
}


@pytest.fixture
def lead(web):
    return Person("lead", (rows.project(), "admin"))


def add(person, **values):
    usual = {"name": "fix", "project": rows.project(), "description": "Mends it", "tag": "web", "script": "true"}
    return person.add(Runbook, **usual | values)


def test_a_projects_admin_writes_one_and_each_edit_shows_as_a_diff(lead, web):
    typed = {"params": "days: {type: integer, default: 7}\r\n", "script": "cd /tmp\r\necho $PARAM_DAYS\r\n"}
    assert add(lead, tag="", nodes=[web[0].pk, web[1].pk], **typed) == ""
    runbook = Runbook.objects.get()
    assert (runbook.script, runbook.params) == (
        "cd /tmp\necho $PARAM_DAYS",
        {"days": {"type": "integer", "default": 7}},
    )

    assert lead.edit(runbook, script=typed["script"]) == ""
    assert lead.edit(runbook, script="cd /srv\r\necho $PARAM_DAYS") == ""

    viewer = Person("viewer", (rows.project(), "viewer"))
    (newest, diff), _ = viewer.open(runbook, "edits").context["edits"]
    assert (newest.actor_name, diff) == ("lead", "@@ script @@\n-cd /tmp\n+cd /srv\n echo $PARAM_DAYS")
    assert Entry.objects.filter(action="runbook_change").count() == 1
    assert "cd /srv" in viewer.open(runbook).text


def test_a_bad_form_names_the_cause(lead, web):
    for values, cause in [
        ({"params": "x: {type: string}", "script": "echo $PARAM_X"}, "needs an enum or a pattern"),
        ({"params": "x: [oops"}, "This field, line"),
        ({"script": ""}, "required"),
        ({"description": ""}, "required"),
        ({"name": "Fix it"}, "lower-case"),
        ({"script": "echo $PARAM_X"}, "no parameter sets"),
        ({"nodes": [web[0].pk]}, "exactly one of"),
    ]:
        assert cause in add(lead, **values)
    assert not Runbook.objects.exists()


def test_nobody_else_writes_one_and_no_admin_aims_it_at_another_project(lead, web):
    runbook, other = write(run_on={"nodes": ["web-1", "web-2"]}), rows.project("other")
    theirs = rows.local_node("theirs", project=other)
    operator, stranger = Person("operator", (rows.project(), "operator")), Person("stranger", (other, "admin"))

    assert operator.press(runbook, "change", script="reboot").status_code == 403
    assert not stranger.sees(runbook)
    assert "valid choice" in lead.edit(runbook, nodes=[theirs.pk])
    lead.join(other, "admin")
    assert "theirs is not in the project shop" in lead.edit(runbook, nodes=[theirs.pk])
    assert "platform-wide" in lead.edit(runbook, project=other, nodes=[theirs.pk])
    assert set(Runbook.objects.get(script="true").nodes.all()) == set(web[:2])


def test_a_node_that_left_the_project_is_no_longer_named(lead, web):
    runbook = write(run_on={"nodes": ["web-1", "web-2"]})
    Node.objects.filter(name="web-2").update(name="moved-away", project=rows.project("other"))

    assert "moved-away" not in lead.open(runbook).text + lead.open(runbook, "run").text
    assert lead.edit(runbook, timeout=5) == ""


def test_the_run_form_has_a_dry_run_and_then_leads_to_the_job(worker, web):
    shows = 'echo "$PARAM_AREA $PARAM_DAYS $PARAM_DEEP $PARAM_PHRASE"'
    runbook = write(params=PARAMS, preview=shows, script=shows)
    operator, viewer = (Person(role, (rows.project(), role)) for role in ("operator", "viewer"))
    typed = {"area": "images", "days": "3", "phrase": "open_sesame", "node_ids": [web[1].pk]}

    dry = operator.press(runbook, "run", **typed, dry_run="on").text
    assert ("images 3 false [MASKED]" in dry, "open_sesame" in dry, "<b>Which" in dry) == (True, False, False)
    assert "must be an integer" in operator.press(runbook, "run", **typed | {"days": "few"}).text
    assert viewer.press(runbook, "run", **typed).status_code == 403
    assert not Job.objects.exists()

    location = operator.press(runbook, "run", **typed)["Location"]
    assert location == f"/admin/releases/job/{Job.objects.get(steps__node=web[1]).pk}/change/"
    Runbook.objects.update(name="renamed")
    assert location in viewer.open(runbook).text


def test_a_run_from_the_form_is_held_for_approval_too(web):
    runbook = write(approval=True)
    reply = Person("operator", (rows.project(), "operator")).press(runbook, "run")
    assert (reply["Location"], Job.objects.count()) == (Approval.objects.get().get_absolute_url(), 0)
