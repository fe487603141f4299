import json
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.db import connection

from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.catalog.models import App
from stardust_mcp.configs import redaction
from stardust_mcp.configs.entries import Entry as ConfigEntry
from stardust_mcp.configs.models import SecretValue
from stardust_mcp.core import crypto
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.models import Receiver
from stardust_mcp.core.secret_keys import Key
from stardust_mcp.core.single_run import single_run
from stardust_mcp.fleet import key_rotation, ssh_key
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.key_rotation import digests, reencryption, rotation
from stardust_mcp.key_rotation.columns import encrypted_columns
from tests.key_rotation import stored
from tests.signin import factors
from tests.support import rows
from tests.support.agent import Agent
from tests.support.server import ROOT
from tests.support.world import World

FIRST = Key("first")


def doctor(run):
    found = next(each for each in json.loads(run("doctor", "--json").out) if each["check"] == "secret_key")
    return found["status"], found["detail"]


def store_url(receiver, ciphertext):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE core_receiver SET url = %s WHERE id = %s", [ciphertext, receiver.pk])


def test_the_former_key_opens_nothing_in_any_table_and_every_value_is_kept(rotate, admin_user):
    TOTP.activate(admin_user, generate_totp_secret())
    World(Agent.with_everything())
    ssh_key.public_key()
    Receiver.objects.create(name="chat", url="json://127.0.0.1/hook")
    Step.objects.create(job=Job.objects.first(), kind=Step.Kind.RUN, batch=0)
    value = '[{"scope": "", "key": "é", "value": "a value"}]'
    empty = [
        str(each) for each in stored.encrypted_fields() if not each.model._base_manager.update(**{each.name: value})
    ]
    assert empty == [], "Each encrypted column needs a row, here or in the world."
    before, holding = stored.plain_values(), stored.opened_by(FIRST)
    assert holding == set(map(str, encrypted_columns()))

    second = rotate()
    assert (stored.opened_by(FIRST), stored.plain_values()) == (set(), before)
    third = rotate("third")

    assert (stored.opened_by(second), stored.plain_values()) == (set(), before)
    assert stored.opened_by(third) == holding | {"core_retiredkey.record"}


def test_nothing_else_uses_the_secret_key():
    """A new user needs a column in `key_rotation.columns`, or `digest_key`, or a row in the manual's table."""
    use = re.compile(
        r"derived_key|\.derive\(|\.fernet|crypto\.encrypt|import .*\bencrypt\b|salted_hmac|settings\.SECRET_KEY"
        r"|django\.core(\.| import .*)signing|signed_cookie"
    )
    sources = [*ROOT.glob("stardust_mcp/**/*.py"), *ROOT.glob("actions/**/*.py")]
    users = {path.relative_to(ROOT).as_posix().partition("/")[2] for path in sources if use.search(path.read_text())}

    assert users == {
        *("core/crypto.py", "core/fields.py", "core/secret_keys.py", "monitor/traces/fragments.py"),  # encrypted again
        *("audit/record.py", "backup/manifest.py", "releases/execution/building.py"),  # former keys still serve
        *("access/approvals.py", "plans/submission.py", "runbooks/previews.py", "file_edits/reading.py"),  # digests
        "configs/redaction.py",
        "signin/adapters.py",  # second factors, encrypted again
        *("admin_ui/stale_forms.py", "fleet/admin/enrolment.py"),  # open forms, which end with the session
        *("core/key_history.py", "backup/save.py"),
    }


def test_an_authenticator_app_and_recovery_codes_still_log_in(rotate, admin_user):
    app = factors.App(factors.after_password())
    used, unused = app.recovery_codes[:2]
    assert factors.after_password().post(factors.ASK, {"code": used}).status_code == 302

    rotate()

    assert (factors.is_inside(app.client), stored.opened_by(FIRST)) == (False, set())
    for code, works in (app.next_code(), True), (unused, True), (used, False):
        client = factors.after_password()
        client.post(factors.ASK, {"code": code})
        assert factors.is_inside(client) == works


def test_a_secret_config_value_stays_hidden_and_the_former_key_confirms_no_guess(use_keys, rotate):
    app = World(Agent.with_everything())[App]
    unmarked = ConfigEntry("", "DB_PASSWORD", "a stored password")
    guess = SecretValue.objects.filter(digest=redaction.fingerprint(unmarked.key, unmarked.value))
    assert guess.exists()
    use_keys("second", "first")
    assert redaction.ConfigRedactor(app).is_secret(unmarked)
    use_keys("first")

    rotate()

    assert (redaction.ConfigRedactor(app).is_secret(unmarked), guess.exists()) == (True, False)


@pytest.mark.slow
def test_an_approval_outlives_two_rotations_and_digests_then_take_the_new_key(use_keys, rotate, run):
    node = rows.local_node(approval=Level.OPERATE)
    agent = Agent(node, level="shell")
    call = {"node_id": node.pk, "command": "true", "timeout": 0}
    asked = agent.refusal("node_send_command", **call).error["approval_id"]

    for keys in {"upcoming": "second"}, {}:
        use_keys(*(["first"] if keys else ["second", "first"]), **keys)
        assert agent.refusal("node_send_command", **call).error["approval_id"] == asked
    use_keys("first")
    rotate()
    third = rotate("third")
    assert run("approval", "approve", asked).code == 0
    digests.switch_if_idle()
    assert "command_id" in agent.invoke("node_send_command", **call)

    digests.switch_if_idle()
    assert (crypto.digest_key(), Approval.objects.get().fingerprint) == (third, "")


def test_a_session_ends_and_the_former_key_makes_none(use_keys, admin_client, run):
    session = Session.objects.get()
    assert admin_client.get("/admin/").status_code == 200
    use_keys("second", "first")
    assert SessionStore().decode(session.session_data) == {}

    assert run("secret-key", "rotate").code == 0

    assert not Session.objects.exists()
    session.save()
    assert admin_client.get("/admin/").status_code == 302


@pytest.mark.parametrize(
    ("keys", "upcoming", "cause"),
    [
        (["first"], "", "comes from the environment"),
        (["first", "first"], "", "comes from the environment"),
        (["second", "a typo"], "", "must hold the former key exactly"),
        (["first"], "second", "STARDUST_NEXT_SECRET_KEY is set"),
    ],
)
def test_a_wrong_configuration_changes_nothing(use_keys, run, keys, upcoming, cause):
    assert run("mcp", "enable").code == 0
    Receiver.objects.create(name="chat", url="json://127.0.0.1/hook")
    use_keys(*keys, upcoming=upcoming)

    refused = run("secret-key", "rotate")

    assert (refused.code, cause in refused.err) == (1, True), refused.err
    assert (Entry.objects.count(), stored.opened_by(FIRST)) == (1, {"core_receiver.url"})


def test_doctor_follows_the_steps_and_the_former_key_does_not_come_back(use_keys, run):
    run("mcp", "enable")
    use_keys("second", "first")
    assert doctor(run) == (
        "warning",
        "A rotation is unfinished, so a former key still counts. Run `secret-key rotate`.",
    )
    runs = [run("secret-key", "rotate") for _ in range(2)]
    assert [(each.code, "replaced no key" in each.err) for each in runs] == [(0, False), (0, True)]
    assert Entry.objects.filter(action="secret_key_rotate").count() == 1
    assert "Remove STARDUST_OLD_SECRET_KEYS" in doctor(run)[1]
    use_keys("second")
    assert doctor(run)[0] == "ok"

    use_keys("first", "second")

    assert doctor(run)[0] == "failure"
    assert all("was replaced" in run(*command).err for command in [("mcp", "disable"), ("secret-key", "rotate")])


def test_a_run_on_another_machine_is_refused(use_keys, run):
    use_keys("second", "first")
    with single_run("secret-key rotate"):
        refused = run("secret-key", "rotate")

    assert (refused.code, "is running" in refused.err, Entry.objects.count()) == (1, True, 0)


def test_the_ssh_key_can_be_rotated_meanwhile(rotate, monkeypatch):
    former, retire = ssh_key.public_key(), rotation._retire_former_keys

    def rotate_ssh_key():
        with closing(connection):
            key_rotation.Rotation(SYSTEM, lambda doing, results, count: results).run()

    def meanwhile(actor):
        with ThreadPoolExecutor() as threads:
            threads.submit(rotate_ssh_key).result()
        retire(actor)

    monkeypatch.setattr(rotation, "_retire_former_keys", meanwhile)
    rotate()

    assert (ssh_key.public_key() != former, stored.opened_by(FIRST)) == (True, set())


def test_a_value_that_no_key_opens_is_named_and_kept_until_its_key_is_given(use_keys, run):
    lost, _ = (Receiver.objects.create(name=name, url=f"json://{name}") for name in ("lost", "other"))
    store_url(lost, Key("forgotten").fernet.encrypt(b"json://lost").decode())
    use_keys("second", "first")

    failed = run("secret-key", "rotate")

    assert (failed.code, "Done" in failed.err, stored.opened_by(FIRST)) == (1, False, set())
    assert f"1 in core_receiver.url (ids {lost.pk})" in failed.err
    use_keys("second", "forgotten")
    assert run("secret-key", "rotate").code == 0
    assert (Receiver.objects.get(name="lost").url, stored.opened_by(Key("forgotten"))) == ("json://lost", set())


def test_a_write_that_was_prepared_before_and_lands_afterwards_is_readable(rotate):
    receiver, late = Receiver.objects.create(name="chat", url="json://before"), crypto.encrypt("json://late")
    rotate()
    store_url(receiver, late)

    assert Receiver.objects.get().url == "json://late"


def test_an_edit_between_the_look_and_the_write_is_kept(rotate, monkeypatch):
    Receiver.objects.create(name="chat", url="json://before")
    rewrite = reencryption._rewrite
    monkeypatch.setattr(
        reencryption, "_rewrite", lambda *given: Receiver.objects.update(url="edited") * rewrite(*given)
    )

    rotate()

    assert Receiver.objects.get().url == "edited"


@pytest.mark.slow
def test_memory_does_not_grow_with_a_table(rotate, monkeypatch):
    monkeypatch.setattr(reencryption, "BATCH_BYTES", 200_000)
    Receiver.objects.bulk_create(Receiver(name=str(number), url="x" * 50_000) for number in range(300))
    tracemalloc.start()
    try:
        rotate()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert (peak < 300 * 50_000 / 3, stored.opened_by(FIRST)) == (True, set()), peak
