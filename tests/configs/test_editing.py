from concurrent.futures import ThreadPoolExecutor

import pytest

from stardust_mcp.configs.published import environment
from tests.configs.writers import Writer
from tests.support import load


def changes(entries):
    return [(each["change"], each["key"], each["before"], each["after"]) for each in entries]


def test_a_staged_change_is_not_in_effect_until_it_is_published(writer):
    staged = writer.stage(A="1")
    assert (staged["written_count"], staged["published"], staged["publish_version"]) == (1, False, None)
    assert (writer.sees(), writer.in_effect, writer.invoke("config_get")["version"]) == ({}, {}, 0)

    published = writer.publish()

    assert (published["published"], published["publish_version"], published["staged_total"]) == (True, 1, 0)
    assert writer.sees() == writer.in_effect == {"A": "1"}


def test_text_for_params_is_coerced_and_false_is_never_true(app, writer):
    params = f'{{"app_id": "{app.pk}", "configs": "{{\\"A\\": \\"1\\"}}", "publish": "false"}}'

    result = writer.tool("invoke_action", action_name="config_set", params=params)

    assert (result["published"], result["staged_total"], writer.in_effect) == (False, 1, {})
    writer.publish(B={"value": "plain", "secret": "false"})
    assert writer.sees() == {"A": "1", "B": "plain"}


def test_any_value_survives(writer):
    values = {
        "QUOTES": "a'b\"c `id` $HOME \\n",
        "LINES": "\n a\r\nb \n",
        "EMPTY": "",
        "WIDE": "é漢🙂",
        "JSON": '{"a": 1}',
    }

    writer.publish(**values, NUMBER=8080, RATIO=0.5, FLAG=False, ZEROS="007")

    assert writer.in_effect == values | {"NUMBER": "8080", "RATIO": "0.5", "FLAG": "false", "ZEROS": "007"}
    assert writer.sees() == writer.in_effect


def test_a_scopes_value_beats_the_unscoped_one(app, writer):
    writer.stage(A="all", B="all")
    writer.publish("EU", A="eu", C="eu")

    assert writer.sees("eu") == environment(app, "Eu").variables == {"A": "eu", "B": "all", "C": "eu"}
    assert writer.sees() == writer.sees("us") == {"A": "all", "B": "all"}
    writer.publish("eu", A=None)
    assert writer.sees("eu")["A"] == "all"


def test_a_comment_and_a_value_each_keep_the_other(writer):
    writer.publish(A={"value": "1", "comment": "why"})
    writer.publish(A="2")
    assert writer.invoke("config_get")["records"][0]["comment"] == "why"

    writer.publish(A={"comment": "because"})
    assert writer.in_effect == {"A": "2"}


def test_repeating_a_publish_makes_no_second_version(writer):
    assert [writer.publish(A="1")["publish_version"] for _ in range(2)] == [1, 1]


def test_history_tells_who_changed_what(app, writer):
    writer.publish(A="1", B="1")
    other = Writer(app)
    other.stage(A="2")
    writer.publish(B=None, C="3")
    other.stage(D="4")

    history = writer.invoke("config_history", page_size=1)

    (latest,) = history["records"]
    assert (history["total"], latest["version"], latest["author"]) == (2, 2, writer.token.name)
    assert latest["staged_by"] == [other.token.name, writer.token.name]
    assert changes(latest["changes"]) == [
        ("changed", "A", "1", "2"),
        ("removed", "B", "1", None),
        ("added", "C", None, "3"),
    ]
    assert changes(history["staged"]) == [("added", "D", None, "4")]


def test_a_rollback_publishes_the_old_version_anew_and_keeps_what_is_staged(writer):
    writer.publish(A="1")
    writer.publish(A="2", B="2")
    writer.stage(C="3")

    result = writer.invoke("config_rollback", version=1)

    assert (result["publish_version"], writer.in_effect) == (3, {"A": "1"})
    assert [each["restored_from"] for each in writer.invoke("config_history")["records"]] == [1, None, None]
    writer.publish()
    assert writer.in_effect == {"A": "1", "C": "3"}


def test_a_rollback_to_a_version_that_does_not_exist_names_the_latest(writer):
    writer.publish(A="1")

    assert writer.refusal("config_rollback", version=2**62).message.endswith("Its latest is 1.")


@pytest.mark.slow
def test_concurrent_writers_lose_no_key(server, app, writer):
    def publish(number):
        return load.post(server, writer.secret, "config_set", app_id=app.pk, configs={f"K{number}": "x"}, publish=True)

    with ThreadPoolExecutor(8) as pool:
        versions = [data["publish_version"] for _, data in pool.map(publish, range(16))]

    assert (sorted(versions), len(writer.in_effect)) == (list(range(1, 17)), 16)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"db.host": "x"}, "environment variable"),
        ({"1A": "x"}, "environment variable"),
        ({"A\n": "x"}, "environment variable"),
        ({"A=B": "x"}, "environment variable"),
        ({"A": "a\0b"}, "NUL"),
        ({"A": ["x"]}, "must be text"),
        ({"A": {"valeu": "x"}}, "Did you mean 'value'"),
        ({"A": {"comment": "x"}}, "needs a value"),
        ({"A": "é" * 32769}, "65536 bytes"),
        ({f"K{n}": "x" * 60_000 for n in range(5)}, "STARDUST_MAX_CONFIG_BYTES"),
        ({f"K{n}": "" for n in range(1000)}, "at most 1000"),
    ],
    ids=range(11),
)
def test_one_bad_entry_refuses_the_whole_call(writer, bad, cause):
    refused = writer.refused(GOOD="1", **bad)

    assert (refused.kind, cause in refused.message) == ("invalid_params", True), refused.message
    assert (writer.in_effect, writer.invoke("config_get")["staged_total"]) == ({}, 0)


def test_entries_are_capped_over_all_scopes(writer, monkeypatch):
    monkeypatch.setattr("stardust_mcp.configs.rules.MAX_ENTRIES", 2)
    writer.publish("eu", A="1", B="1")

    assert "more than 2 entries" in writer.refused(A="1").message


def test_a_config_over_a_lowered_limit_can_still_shrink(writer, settings):
    writer.publish(A="x" * 100, B="x" * 100)
    settings.STARDUST_MAX_CONFIG_BYTES = 10

    assert writer.publish(A=None)["publish_version"] == 2
