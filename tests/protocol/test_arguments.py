import pytest

from stardust_mcp.protocol.arguments import Parameters, suggest
from stardust_mcp.protocol.failures import InvalidParams

PARAMETERS = Parameters(
    {
        "type": "object",
        "properties": {
            "node_id": {"type": "integer", "minimum": 1},
            "node_ids": {"type": "array", "items": {"type": "integer"}, "maxItems": 3},
            "ratio": {"type": "number"},
            "publish": {"type": "boolean"},
            "confirm": {"type": "boolean"},
            "level": {"type": "string", "enum": ["read", "TERM"]},
            "text": {"type": "string", "maxLength": 10},
            "content": {"type": "string", "contentMediaType": "application/octet-stream"},
            "either": {"anyOf": [{"type": "integer"}, {"type": "boolean"}]},
            "params": {"type": "object"},
            "values": {"type": "object", "additionalProperties": {"type": ["string", "null"]}},
            "step": {"type": "object", "properties": {"wait": {"type": "integer"}}, "required": ["wait"]},
        },
    }
)


@pytest.mark.parametrize(
    ("sent", "accepted"),
    [
        (None, {}),
        ('{"node_id": "7"}', {"node_id": 7}),
        ({"node_id": " 12 "}, {"node_id": 12}),
        ({"node_id": 12.0}, {"node_id": 12}),
        ({"node_id": None}, {}),
        ({"node_ids": '["1", 2]'}, {"node_ids": [1, 2]}),
        ({"ratio": "0.5"}, {"ratio": 0.5}),
        ({"publish": "false"}, {"publish": False}),
        ({"publish": "True"}, {"publish": True}),
        ({"confirm": True}, {"confirm": True}),
        ({"level": "READ"}, {"level": "read"}),
        ({"level": "term"}, {"level": "TERM"}),
        ({"text": " 12 "}, {"text": " 12 "}),
        ({"text": "{}"}, {"text": "{}"}),
        ({"content": "a\0b"}, {"content": "a\0b"}),
        ({"either": "3"}, {"either": 3}),
        ({"params": '{"a": "7", "b": null}'}, {"params": {"a": "7", "b": None}}),
        ({"values": {"OLD": None}}, {"values": {"OLD": None}}),
        ({"step": {"wait": "5"}}, {"step": {"wait": 5}}),
    ],
)
def test_what_models_send_is_coerced(sent, accepted):
    assert repr(PARAMETERS.accept(sent)) == repr(accepted)  # repr tells 12 from 12.0, and 0 from False


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ([1], "'arguments' must be an object, got [1]."),
        ({"nodeid": 1}, "Unknown parameter 'nodeid'. Did you mean 'node_id'?"),
        ({"step": {"wiat": 1}}, "Unknown parameter 'step.wiat'. Did you mean 'wait'?"),
        ({"step": {"wait": None}}, "Missing required parameter 'step.wait'."),
        ({"node_id": "web"}, "'node_id' must be an integer, got \"web\"."),
        ({"node_id": "1_0"}, "must be an integer"),
        ({"node_id": "٣"}, "must be an integer"),
        ({"node_id": True}, "'node_id' must be an integer, got true."),
        ({"node_id": 1.5}, "must be an integer"),
        ({"node_id": "0"}, "'node_id' must be at least 1, got 0."),
        ({"node_id": 2**63}, "63 bits"),
        ({"node_id": "9" * 30}, "63 bits"),
        ({"node_id": 1e300}, "63 bits"),
        ({"node_ids": [1, "x"]}, "'node_ids[1]' must be an integer"),
        ({"node_ids": [1, 2, 3, 4]}, "at most 3 items, got 4"),
        ({"ratio": float("inf")}, "finite"),
        ({"ratio": "1e999"}, "finite"),
        ({"publish": "no"}, "must be a boolean"),
        ({"confirm": "true"}, "'confirm' must be a boolean, got \"true\"."),
        ({"level": "root"}, 'must be one of "read", "TERM", got "root".'),
        ({"text": "a\0"}, "NUL"),
        ({"params": {"a\0": 1}}, "NUL"),
        ({"params": {"a": ["\ud800"]}}, "'params.a[0]' is not valid Unicode"),
        ({"params": '{"a": }'}, "not valid JSON"),
        ({"params": '{"a": NaN}'}, "NaN"),
        ({"params": '"{}"'}, "must be an object"),
        ({"params": '{"a":' * 65 + "1" + "}" * 65}, "more than 64 levels"),
        ({"node_ids": "[" * 100_000}, "nested too deeply"),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(sent, message):
    with pytest.raises(InvalidParams) as refusal:
        PARAMETERS.accept(sent)
    assert message in refusal.value.message


@pytest.mark.parametrize("sent", [{"text": "x" * 10**6}, {"node_id": "9" * 10**6}, {"x" * 10**6: 1}])
def test_a_refusal_quotes_little_of_a_long_value(sent):
    with pytest.raises(InvalidParams) as refusal:
        PARAMETERS.accept(sent)
    assert len(refusal.value.message) < 300


def test_a_name_stands_for_an_id_only_where_the_caller_resolves_names():
    sent = {"node_id": "web-1", "node_ids": ["2", "db"]}
    assert PARAMETERS.accept(sent, names=sent) == {"node_id": "web-1", "node_ids": [2, "db"]}
    for refused in [{"node_id": " "}, {"node_ids": "db"}, {"node_id": "web-1", "step": {"wait": "soon"}}]:
        with pytest.raises(InvalidParams):
            PARAMETERS.accept(refused, names=sent)


def test_defaults_are_filled_in_as_copies():
    parameters = Parameters({"type": "object", "properties": {"tags": {"type": "array", "default": []}}})
    parameters.accept({})["tags"].append("changed")
    assert parameters.accept({"tags": None}) == {"tags": []}


def test_the_arguments_as_sent_are_left_alone():
    sent = {"step": {"wait": "5"}}
    PARAMETERS.accept(sent)
    assert sent == {"step": {"wait": "5"}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "object", "properties": {"a": {"type": "int"}}}, "invalid"),
        ({"type": "array"}, "root"),
        *[({"type": "object", keyword: [{}]}, keyword) for keyword in ("anyOf", "oneOf", "allOf")],
    ],
)
def test_a_schema_that_clients_cannot_use_is_refused(schema, cause):
    PARAMETERS.check_schema()
    with pytest.raises(ValueError, match=cause):
        Parameters(schema).check_schema()


def test_only_a_near_name_is_suggested():
    assert suggest("TIMEOUT_MS", ["timeoutMs", "target"]) == " Did you mean 'timeoutMs'?"
    assert suggest("zebra", ["timeoutMs", "target"]) == ""
