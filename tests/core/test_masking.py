import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stardust_mcp.audit.models import Entry
from stardust_mcp.core.masking import MASK, Masker, MaskingFormatter, Verbatim
from stardust_mcp.core.text import visible
from stardust_mcp.fleet.models import Command
from stardust_mcp.sdk import Failed
from tests.support import rows
from tests.support.agent import Agent

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1r\n-----END OPENSSH PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://u:pw@db/x", "postgres://u:*@db/x"),
        ("redis://:p@ss@db:6379", "redis://:*@db:6379"),
        (f"use sdmcp_{'a1' * 16}.", "use *."),
        (f"before\n{KEY}\nafter", "before\n*\nafter"),
        (f"before\n{KEY[:45]}", "before\n*"),
        ("curl -H 'Authorization: Bearer abc.def-ghi' x", "curl -H 'Authorization: Bearer *' x"),
        ("authorization: Basic dTpw", "authorization: Basic *"),
        ("DB_PASSWORD=hunter2 PORT=80", "DB_PASSWORD=* PORT=80"),
        ("export API_KEY='two words'", "export API_KEY='*'"),
        ('{"clientSecret": "a\\"b", "id": 1}', '{"clientSecret": "*", "id": 1}'),
        ("mysql --password hunter2 --host db", "mysql --password * --host db"),
        ("GET /x?access_token=abc&page=2", "GET /x?access_token=*&page=2"),
        ("env:\n  PASS: hunter2\npass: hunter2\nPASS=hunter2", "env:\n  PASS: *\npass: *\nPASS=*"),
        ("passwd: hunter2\nPASSWD: hunter2\npasswd=files", "passwd: *\nPASSWD: *\npasswd=*"),
        ("/run/secrets/db_password:hunter2 token: 123456", "/run/secrets/db_password:* token: *"),
        ("it is correct-horse, really", "it is *, really"),
    ],
)
def test_secrets_in_text_are_masked(text, masked):
    assert Masker(["correct-horse"]).text(text) == masked.replace("*", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "http://host:8080/a@b",
        "ssh://git@host/repo",
        "PasswordAuthentication no",
        "PASSWORD_FILE=/run/db token_count=3 bypass=1 PWD=/srv",
        "password=${DB_PASSWORD}",
        "the bearer of bad news",
        "PASS: test_login\n--- PASS: TestCart (0.01s)\n12:00:01 PASS: test_pay",
        "deploy ALL=(root) NOPASSWD: /bin/systemctl, PASSWD: /bin/kill\n%ops ALL=(ALL) NOPASSWD:ALL",
        "passwd: files systemd\npasswd:         compat",
        "passwd: password updated successfully\npasswd: Authentication token manipulation error",
        "cat: /etc/passwd: Permission denied\nls: /run/secrets/token: No such file or directory",
        "max_tokens: 4096 input_tokens=12",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker(["no", "8080"]).text(text) == text


def test_sensitive_keys_are_masked_at_any_depth():
    value = {"a": [{"b": {"apiKey": 7, "has_secret": True, "password": "", "Cookie": {"x": "y"}}}]}
    assert Masker().value(value) == {"a": [{"b": {"apiKey": MASK, "has_secret": True, "password": "", "Cookie": MASK}}]}


def test_downloaded_bytes_are_not_altered():
    assert Masker(["c2VjcmV0"]).value({"content": Verbatim("c2VjcmV0")}) == {"content": "c2VjcmV0"}


@pytest.mark.parametrize(
    "unit", ["a", "://", "://a:", "password", 'password="', "bearer ", "-----BEGIN PRIVATE KEY-----", "--", "a.", "\\"]
)
def test_repetitive_text_does_not_make_masking_hang(unit):
    """With a quadratic pattern, this size runs for hours."""
    text = "token=x " + unit * (1_000_000 // len(unit))
    assert Masker(["aaaaaab"]).text(text).startswith(f"token={MASK} ")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_a_known_secret_never_survives(before, after):
    assert "correct-horse" not in Masker(["correct-horse"]).text(f"{before}correct-horse{after}")


def test_the_servers_log_is_masked_with_its_tracebacks(settings):
    assert settings.LOGGING["formatters"]["masked"]["()"].endswith(MaskingFormatter.__name__)
    error = ValueError("postgres://u:hunter2@db/x")
    record = logging.makeLogRecord({"msg": "%s", "args": ("token=hunter2",), "exc_info": (ValueError, error, None)})
    assert MaskingFormatter().format(record) == f"token={MASK}\nValueError: postgres://u:{MASK}@db/x"


def test_output_is_masked_in_the_result_the_row_and_the_audit_and_says_so(worker):
    node = rows.local_node()
    command = "echo postgres://u:hunter2@db/x"
    sent = Agent(node, level="shell").invoke("node_send_command", node_id=node.pk, command=command, timeout=60)
    assert sent["reply"] == f"postgres://u:{MASK}@db/x\n"
    assert "never write it back" in sent["masked"]
    assert "hunter2" not in str([sent, *Command.objects.values(), *Entry.objects.values()])


def test_output_is_masked_before_it_is_cut(worker):
    node = rows.local_node()
    command = "head -c 1005 /dev/zero | tr '\\0' ' '; echo postgres://u:hunter2hunter2@db/x"
    params = {"node_id": node.pk, "command": command, "timeout": 60, "max_bytes": 1024}
    assert Agent(node, level="shell").invoke("node_send_command", **params)["reply"].strip() == "postgres://u:[MASKE"


def test_the_result_of_any_action_is_masked(db, add_action):
    def settings_of(_call):
        return {"database": {"url": "postgres://u:hunter2@db/x", "password": "hunter2"}}

    add_action(settings_of)
    assert Agent().invoke("settings_of")["database"] == {"url": f"postgres://u:{MASK}@db/x", "password": MASK}


def test_errors_are_masked(db, add_action):
    def connect(_call):
        raise Failed("Cannot reach postgres://u:hunter2@db/x", url="postgres://u:hunter2@db/x")

    add_action(connect)
    assert "hunter2" not in str([Agent().refusal("connect").error, *Entry.objects.values()])


def test_invisible_characters_are_spelled_out():
    assert visible("é\n\u202eb\x1b\u00a0\u3164") == "é\n⟨U+202E⟩b⟨U+001B⟩⟨U+00A0⟩⟨U+3164⟩"


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        (["password"], "password=hunter2x"),
        (["postgres://"], "postgres://shop:hunter2x@db/shop"),
        (["Bearer "], "sent Bearer hunter2x"),
        (["PRIVATE KEY"], "-----BEGIN PRIVATE KEY-----\nhunter2x\n-----END PRIVATE KEY-----"),
        (["hunter2x", "it is h"], "it is hunter2x"),
    ],
)
def test_storing_a_secret_shows_no_other(stored, text):
    assert "unter2x" not in Masker(stored).text(text)
