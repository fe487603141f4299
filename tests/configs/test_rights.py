import pytest

from stardust_mcp.access import approvals
from stardust_mcp.access.principal import for_operator
from stardust_mcp.access.scope import Level
from stardust_mcp.core.actor import Actor, ActorKind
from tests.configs.writers import Writer

LOADER_KEYS = [
    *("LD_PRELOAD", "LD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES", "GCONV_PATH", "PATH", "BASH_ENV", "ENV", "HOME"),
    *("NODE_OPTIONS", "NODE_PATH", "npm_config_node_options", "PYTHONPATH", "PYTHONSTARTUP", "PERL5OPT", "RUBYOPT"),
    *("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "CLASSPATH", "DOTNET_STARTUP_HOOKS", "PHPRC"),
    *("CORECLR_PROFILER_PATH", "GIT_SSH_COMMAND", "OPENSSL_CONF", "GUNICORN_CMD_ARGS"),
]


@pytest.fixture
def trusted(app):
    return Writer(app, "shell")


def test_keys_that_load_code_need_a_shell_grant(writer, trusted):
    for key in LOADER_KEYS:
        refused = writer.refusal("config_set", configs={key: "/tmp/x"})
        assert (refused.kind, refused.error["required_level"], key in refused.message) == ("forbidden", "shell", True)

    assert trusted.publish(**dict.fromkeys(LOADER_KEYS, "/tmp/x"))["changes_total"] == len(LOADER_KEYS)


def test_keys_that_only_resemble_them_do_not(writer):
    keys = [
        "ENV",
        "NODE_ENV",
        "LDAP_URL",
        "UPLOAD_PATH",
        "HOME_PAGE",
        "CORS_ORIGIN",
        "GITHUB_ORG",
        "GIT_COMMIT",
        "PYTHONUNBUFFERED",
    ]

    assert writer.publish(**dict.fromkeys(keys, "production"))["changes_total"] == len(keys)


def test_operate_leaves_a_loader_key_as_it_is_while_it_changes_others(writer, trusted):
    trusted.publish(PATH="/opt/bin")

    writer.publish(A="1")

    assert writer.refused(PATH=None).kind == "forbidden"
    assert writer.in_effect == {"A": "1", "PATH": "/opt/bin"}


def test_operate_cannot_publish_a_loader_key_that_another_staged(writer, trusted):
    trusted.stage(LD_PRELOAD="/tmp/x")

    assert "LD_PRELOAD" in writer.refused(A="1").message


def test_operate_cannot_bring_a_loader_key_back_by_a_rollback(writer, trusted):
    trusted.publish(LD_PRELOAD="/tmp/x")
    trusted.publish(LD_PRELOAD=None)

    assert writer.refusal("config_rollback", version=1).kind == "forbidden"
    assert trusted.invoke("config_rollback", version=1)["publish_version"] == 3


def test_writable_keys_bind_every_token_and_a_rollback(app, writer, trusted):
    writer.publish(OTHER="1")
    writer.publish(OTHER="2")
    app.writable_keys = ["LOG_LEVEL", "FEATURE_*", "PATH"]
    app.save()

    writer.publish(LOG_LEVEL="debug", FEATURE_X="on")

    assert trusted.refused(OTHER="2").message.endswith("may write only LOG_LEVEL, FEATURE_*, PATH.")
    assert writer.refusal("config_rollback", version=1).kind == writer.refused(PATH="/tmp").kind == "forbidden"


def test_a_read_only_config_refuses_every_change(app, trusted):
    trusted.publish(A="1")
    trusted.publish(A="2")
    app.config_read_only = True
    app.save()

    for refused in (trusted.refusal("config_set", configs={"A": "3"}), trusted.refusal("config_rollback", version=1)):
        assert refused.message == "The config of checkout is read-only."
    assert trusted.sees() == {"A": "2"}


def test_an_approval_does_not_cover_what_was_staged_after_it(app, writer):
    careful, person = Writer(app, approval=Level.OPERATE), Actor(ActorKind.USER, "admin")
    writer.stage(B="harmless")
    approvals.decide(for_operator(person), careful.refused(A="1").error["approval_id"], approve=True)
    writer.stage(B="something else")

    asked_again = careful.refused(A="1")

    assert (asked_again.kind, writer.in_effect) == ("approval_required", {})
    approvals.decide(for_operator(person), asked_again.error["approval_id"], approve=True)
    assert careful.publish(A="1")["publish_version"] == 1


def test_a_loader_key_needs_one_approval_at_shell(app):
    careful = Writer(app, "shell", approval=Level.OPERATE)

    approval = approvals.decide(
        for_operator(Actor(ActorKind.USER, "admin")), careful.refused(PATH="/x").error["approval_id"], approve=True
    )

    assert (approval.auth_level, careful.publish(PATH="/x")["publish_version"]) == (Level.SHELL, 1)
