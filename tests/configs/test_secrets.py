import json

import pytest
from django.db import connection

from stardust_mcp.configs import redaction
from stardust_mcp.core.masking import MASK
from stardust_mcp.core.secret_values import current_masker
from tests.configs.writers import Writer
from tests.support import load, rows
from tests.support.agent import Agent

SECRET = "s3cr3t-0f-ours"


def everything_stored():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        return str([(cursor.execute(f'SELECT * FROM "{table}"'), cursor.fetchall())[1] for table in tables])


def everything_shown(writer):
    return json.dumps([writer.invoke("config_get"), writer.invoke("config_history")])


@pytest.mark.parametrize(
    ("key", "given", "shown"),
    [
        ("DB_PASSWORD", SECRET, MASK),
        ("LICENCE", {"value": SECRET, "secret": True}, MASK),
        ("DATABASE_URL", f"postgres://u:{SECRET}@db/x", f"postgres://u:{MASK}@db/x"),
    ],
)
def test_a_secret_reaches_the_app_but_no_reply_and_no_table(writer, key, given, shown):
    replies = [writer.stage(**{key: given}), everything_shown(writer), everything_stored(), writer.publish()]

    assert writer.sees() == {key: shown}
    assert SECRET in writer.in_effect[key]
    assert SECRET not in str([replies, everything_shown(writer), everything_stored()])


@pytest.mark.parametrize("given", [[SECRET], {"value": {"a": SECRET}}, SECRET * 5000, f"{SECRET}\0"], ids=range(4))
def test_a_refused_value_is_in_neither_the_error_nor_the_audit(writer, given):
    assert SECRET not in writer.refused(LICENCE=given).message + everything_stored()


@pytest.mark.parametrize("configs", [[{"key": "PIN", "value": SECRET}], f"PIN={SECRET}", {"PIN": {"secret": SECRET}}])
def test_a_secret_in_configs_of_the_wrong_shape_is_not_quoted(writer, configs):
    refused = writer.refusal("config_set", configs=configs)

    assert (refused.kind, SECRET in refused.message + everything_stored()) == ("invalid_params", False)


def test_a_password_in_a_long_value_is_masked_before_history_cuts_it(writer):
    writer.publish(NOTE="x" * 80 + " postgres://u:hunter@db/x " + "y" * 200)

    assert "u:h" not in everything_shown(writer)


def test_a_secret_too_short_for_the_masker_is_hidden_too(writer):
    writer.publish(PIN={"value": "Q7z", "secret": True})

    assert "Q7z" not in everything_shown(writer)


def test_another_process_masks_it_in_a_nodes_output_from_the_next_call(server, writer, tmp_path):
    agent = Agent(rows.local_node(readable_paths=[str(tmp_path)]))
    (tmp_path / "log").write_text(f"using {SECRET}\n")

    def log():
        return json.dumps(load.post(server, agent.secret, "node_logs", node_id="local", path=f"{tmp_path}/log")[1])

    assert f"using {SECRET}" in log()
    writer.stage(API_KEY=SECRET)
    assert f"using {MASK}" in log()


def test_the_masker_knows_each_long_line_and_a_urls_password_but_not_a_plain_word(writer):
    line = "bG9uZyBsaW5lIG9mIGEga2V5"
    writer.publish(SIGNING_KEY=f"{{\n{line}\n}}", A="amqp://u:p%40ss-w0rd@mq", B="postgres://postgres:postgres@db")

    assert current_masker().text(f"{line} p@ss-w0rd postgres") == f"{MASK} {MASK} postgres"


def test_the_masker_keeps_values_in_use_and_the_last_replaced_ones(writer, monkeypatch):
    monkeypatch.setattr(redaction, "MAX_RETIRED", 1)
    writer.publish(DB_PASSWORD="kept-in-use")
    for number in (1, 2, 3):
        writer.publish(API_KEY=f"rotated-{number}")

    assert current_masker().text("kept-in-use rotated-1 rotated-2 rotated-3") == f"{MASK} rotated-1 {MASK} {MASK}"
    assert "rotated-1" not in everything_shown(writer)
    writer.invoke("config_rollback", version=2)
    assert current_masker().text("rotated-1") == MASK


def test_a_value_that_holds_the_mask_is_not_written_back(writer):
    writer.publish(DATABASE_URL=f"postgres://u:{SECRET}@db/x", API_KEY=SECRET)

    for key, shown in writer.sees().items():
        assert writer.refused(**{key: shown.replace("db", "db2")}).kind == "invalid_params"
    assert all(SECRET in value for value in writer.in_effect.values())


def test_a_mark_holds_for_later_values_and_other_scopes(writer):
    writer.publish(PIN={"value": "1", "secret": True})
    writer.publish(PIN="2")
    writer.publish("eu", PIN="3")

    assert writer.sees() == writer.sees("eu") == {"PIN": MASK}


def test_marking_hides_the_value_in_earlier_versions_and_after_a_rollback(writer):
    writer.publish(PIN="Q7z")
    writer.publish(PIN={"secret": True})
    writer.publish(PIN=None)

    writer.invoke("config_rollback", version=1)

    assert (writer.in_effect, "Q7z" in everything_shown(writer)) == ({"PIN": "Q7z"}, False)


def test_operate_cannot_unmark_a_secret_even_by_removing_it_first(writer):
    writer.publish(PIN={"value": "1", "secret": True})
    assert "unmark the secret PIN" in writer.refused(PIN={"value": "2", "secret": False}).message

    writer.stage(PIN=None)

    assert writer.refusal("config_set", configs={"PIN": {"value": "2", "secret": False}}).kind == "forbidden"
    writer.publish(PIN="2")
    assert writer.sees() == {"PIN": MASK}


def test_shell_unmarks_only_with_a_value_and_so_reveals_nothing(app):
    trusted = Writer(app, "shell")
    trusted.publish(REGION={"value": "eu-west-1", "secret": True}, DB_PASSWORD=SECRET)

    assert "needs a value" in trusted.refused(REGION={"secret": False}).message
    assert "by its name" in trusted.refused(DB_PASSWORD={"value": "x", "secret": False}).message
    trusted.stage(REGION={"value": "eu-west-1", "secret": False})
    trusted.publish()

    assert trusted.sees() == {"DB_PASSWORD": MASK, "REGION": "eu-west-1"}


def test_a_log_filter_passes_no_single_line_of_a_secret(db, tmp_path):
    node, value = rows.local_node(readable_paths=[str(tmp_path)]), "first-half\nsecond-half"
    agent = Agent(node.project, level="operate")
    agent.invoke("config_set", app_id=rows.app().pk, configs={"BLOB": {"value": value, "secret": True}}, publish=True)
    (tmp_path / "log").write_text(f"half way\n{value}\n")

    shown = agent.invoke("node_logs", node_id=node.pk, path=str(tmp_path / "log"), grep="second")

    assert "second-half" not in str(shown)
