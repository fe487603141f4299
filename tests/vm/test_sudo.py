import pytest

from stardust_mcp.protocol.failures import Failed
from tests.remote.test_services import states


def test_the_manuals_rules_allow_each_action_on_that_unit_alone(call, vm, deploy):
    vm.add_unit("app", "ExecStart=sleep infinity", "ExecReload=true")
    for action, state in [("start", "active"), ("reload", "active"), ("restart", "active"), ("stop", "inactive")]:
        call("services", deploy, operation=action, service="app")
        assert states(call("services", deploy, operation="status", service="app"))["app"][0] == state
    with pytest.raises(Failed, match="NOPASSWD"):
        call("services", deploy, operation="restart", service="docker")


@pytest.mark.parametrize("rule", ["/bin/systemctl restart app", "/usr/bin/systemctl --no-ask-password restart -- app"])
def test_one_rule_is_enough_as_people_write_it_and_as_the_first_release_needed_it(call, vm, rule):
    vm.add_unit("app", "ExecStart=sleep infinity")
    vm.write("/etc/sudoers.d/other", f"other ALL=(root) NOPASSWD: {rule}\n")

    call("services", vm.target("other", sudo=True), operation="restart", service="app")

    assert vm.run("systemctl is-active app") == "active"


def test_without_sudo_a_change_is_refused(call, vm):
    vm.add_unit("app", "ExecStart=sleep infinity")
    with pytest.raises(Failed, match="Access denied"):
        call("services", vm.target("other"), operation="start", service="app")


def test_without_dbus_a_unit_is_unknown_unless_sudo_may_show_it(call, vm):
    vm.write("/etc/sudoers.d/other", "other ALL=(root) NOPASSWD: /usr/bin/systemctl show *\n")
    with vm.changed("mv /run/dbus /run/dbus.away", undo="mv /run/dbus.away /run/dbus"):
        alone = call("services", vm.target("other"), operation="status", service="ssh")
        by_sudo = call("services", vm.target("other", sudo=True), operation="status", service="ssh")
    assert (states(alone), states(by_sudo)) == ({"ssh": ("unknown", "unknown")}, {"ssh": ("active", "running")})
    assert "Failed to connect to bus" in alone.summary
