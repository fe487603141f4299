import pytest
from django.contrib.auth.models import Group, User

from stardust_mcp.access.models import Membership
from stardust_mcp.access.principal import for_user
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry, FailedAttempts
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases.models import DeploySet, Job
from tests.support import rows
from tests.teams.people import Person, url


def members(project):
    return sorted(map(str, project.members.all()))


@pytest.fixture
def apply(run, tmp_path):
    def apply(project, *flags):
        (tmp_path / "inventory.yaml").write_text(f"projects: [{{name: shop, {project}}}]")
        return run("apply", tmp_path / "inventory.yaml", *flags)

    return apply


def test_roles_add_up_and_come_through_groups(shop, bank, teammate):
    group = Group.objects.create(name="leads")
    Membership.objects.create(project=shop, group=group, role="approver")
    Membership.objects.create(project=bank, group=group, role="viewer")
    assert not for_user(teammate.user).scope.approves
    teammate.user.groups.add(group)
    scope = for_user(teammate.user).scope
    assert [scope.project_ids(level) for level in Level] == [{shop.pk, bank.pk}, {shop.pk}, set()]
    assert scope.approves == {shop.pk}


@pytest.mark.parametrize(("role", "is_active", "gets_in"), [("viewer", 1, True), ("admin", 0, False), ("", 1, False)])
def test_any_role_lets_an_active_user_log_in(shop, client, role, is_active, gets_in):
    user = User.objects.create_user("ann", password="a long password", is_active=is_active)
    if role:
        Membership.objects.create(project=shop, user=user, role=role)
    client.post("/admin/login/", {"username": "ann", "password": "a long password"})
    assert (client.get("/admin/").status_code == 200, "_auth_user_id" in client.session) == (gets_in, gets_in)
    assert FailedAttempts.objects.exists() != gets_in


def test_a_role_does_not_wake_the_rights_of_someone_taken_off_the_staff(shop, vault):
    former = Person("former", (shop, "viewer"), permissions=["change_user"], is_staff=False, is_superuser=True)
    assert (former.sees(shop), former.sees(vault), former.sees(former.user)) == (True, False, False)


def test_the_inventory_replaces_the_whole_list_and_creates_a_missing_group(apply, shop, owner, teammate):
    listed = "four_eyes: true, members: [{group: devs, role: operator}, {user: Owner, role: ADMIN}]"
    assert "added group devs as operator, removed teammate as operator" in apply(listed, "--dry-run").out
    assert (members(shop), Group.objects.count()) == (["owner as admin", "teammate as operator"], 0)
    assert apply(listed).code == apply("remark: members stay").code == 0
    shop.refresh_from_db()
    assert (members(shop), shop.four_eyes) == (["group devs as operator", "owner as admin"], True)
    assert "removed teammate as operator" in Entry.objects.get(projects=str(shop.pk)).arguments
    assert (apply("members: []").code, members(shop)) == (0, [])


@pytest.mark.parametrize(
    ("member", "complaint"),
    [
        ("{user: nobody, role: admin}", "no user named 'nobody'"),
        ("{user: owner, role: boss}", "expected one of viewer"),
        ("{user: owner, group: devs, role: admin}", "either a user or a group"),
    ],
)
def test_a_bad_member_is_an_error_that_changes_nothing(apply, shop, owner, member, complaint):
    ran = apply(f"members: [{{group: new, role: viewer}}, {member}]")
    assert ran.code and complaint in ran.err
    assert (members(shop), Group.objects.count()) == (["owner as admin"], 0)


def test_an_admin_edits_members_on_the_projects_page(shop, owner, teammate, outsider):
    new = {"members-TOTAL_FORMS": 3, "members-2-role": "viewer"}
    assert "no user named" in owner.edit(shop, **new, **{"members-2-user": "nobody"})
    assert "either a user or a group" in owner.edit(shop, **new)
    assert "403" in teammate.edit(shop, **{"members-1-role": "admin"})
    assert not owner.edit(shop, **new, **{"members-2-user": "outsider", "members-1-DELETE": "on"})
    assert members(shop) == ["outsider as viewer", "owner as admin"]
    assert (outsider.sees(shop), teammate.sees(shop)) == (True, False)


def test_a_projects_page_does_not_edit_another_projects_member(shop, bank, owner, outsider):
    theirs = {"members-0-id": bank.members.get().pk, "members-0-user": "owner"}
    owner.edit(shop, **theirs)
    assert members(bank) == ["outsider as admin"]


def test_each_role_holds_only_in_its_own_project(deploy, bank, outsider, vault):
    outsider.join(deploy.app.project, "viewer")
    assert not outsider.edit(vault, remark="mine")
    assert outsider.sees(deploy)
    assert {outsider.press(deploy, page).status_code for page in ("change", "restart", "delete", "upload")} == {403}
    selected = {"action": "delete_selected", "_selected_action": deploy.pk, "post": "yes"}
    outsider.client.post(url(DeploySet, "changelist"), selected)
    assert "project" in outsider.add(type(deploy.app), name="mine", project=deploy.app.project)
    assert (DeploySet.objects.count(), Job.objects.count()) == (1, 0)


def test_a_permission_holds_everywhere_and_widens_no_role(shop, node, vault):
    person = Person("ann", (shop, "admin"), permissions=["view_node"])
    assert not person.edit(node, remark="mine", user="root")
    assert "403" in person.edit(vault, remark="mine")
    assert not person.sees(rows.app(project=vault.project))
    assert list(Node.objects.order_by("pk").values_list("remark", "user")) == [("mine", ""), ("", "")]


def test_permissions_alone_keep_their_meaning(deploy, bank, node):
    person = Person("ann", permissions=["change_node", "change_deployset"])
    assert not person.edit(node, project=bank, user="root")
    person.press(deploy, "restart")
    assert (Node.objects.get().project, Job.objects.get().actor_name) == (bank, "ann")
