"""What an inventory may say of a runbook."""

import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.runbooks import revisions
from stardust_mcp.runbooks.models import Runbook
from tests.runbooks.writing import write
from tests.support import rows

INVENTORY = """\
runbooks:
  - name: clear_cache
    project: shop
    description: >
      Remove old entries
      from the page cache
    run_on: {nodes: [web-1, WEB-2]}
    level: Shell
    approval: yes
    params:
      area: {type: string, enum: [pages, no, 010]}
      days: {type: integer, minimum: 1, default: 7}
      ratio: {type: number, enum: [0.5, 2], default: 0.5}
      deep: {type: boolean, default: no}
      key: {type: string, pattern: '\\w+', secret: true}
    script: |
      cd /var/cache
      find "$PARAM_AREA" -mtime "+${PARAM_DAYS}"
"""


def test_a_windows_file_gives_typed_parameters_and_a_script_without_carriage_returns(run, web, tmp_path):
    file = tmp_path / "inventory.yaml"
    file.write_text("\ufeff" + INVENTORY, newline="\r\n")

    assert run("apply", file).code == 0

    runbook = Runbook.objects.get()
    assert runbook.script == 'cd /var/cache\nfind "$PARAM_AREA" -mtime "+${PARAM_DAYS}"'
    assert runbook.params == {
        "area": {"type": "string", "enum": ["pages", "no", "010"]},
        "days": {"type": "integer", "minimum": 1, "default": 7},
        "ratio": {"type": "number", "enum": [0.5, 2], "default": 0.5},
        "deep": {"type": "boolean", "default": False},
        "key": {"type": "string", "pattern": r"\w+", "secret": True},
    }
    assert (runbook.get_level_display(), runbook.approval, set(runbook.nodes.all())) == ("shell", True, set(web[:2]))
    again = run("apply", file)
    assert ("updated  " in again.out, "unchanged" in again.out + again.err, runbook.revisions.count()) == (
        False,
        True,
        1,
    )


def text(**keywords):
    return {"params": {"x": {"type": "string", **keywords}}}


BAD = [
    ({"name": "Clear-Cache"}, "lower-case letters"),
    ({"name": "x" * 57}, "up to 56"),
    ({"description": None}, "description: This field cannot be blank"),
    ({"script": " \r\n"}, "script: This field cannot be blank"),
    ({"script": "#" * 40_000}, "the limit is 32768"),
    ({"script": "#!/bin/bash\n[[ -d / ]]"}, "would ignore '#!/bin/bash'"),
    ({"undo": 'rm -r "/cache/$PARAM_Y"'}, "undo: It uses \\$PARAM_Y, which no parameter sets"),
    ({"undo": "true", "level": "read"}, "nothing to undo"),
    ({"timeout": 0}, "timeout"),
    ({"batch_size": 51}, "batch_size"),
    ({"run_on": None}, "run_on: Expected one of"),
    ({"run_on": {}}, "exactly one of"),
    ({"run_on": {"tag": "web", "nodes": ["web-1"]}}, "exactly one of"),
    ({"run_on": {"tags": "web"}}, "Did you mean 'tag'"),
    ({"run_on": {"nodes": ["web-9"]}}, "no node named 'web-9'"),
    ({"run_on": {"nodes": ["theirs"]}}, "theirs is not in the project shop"),
    ({"run_on": {"app": "their-app"}}, "their-app is not in the project shop"),
    ({"params": ["days"]}, "a name with a schema each"),
    ({"params": {"Timeout": {"type": "integer"}}}, "Timeout: This name is reserved"),
    ({"params": {"max-age": {"type": "integer"}}}, "letters, digits and _"),
    ({"params": {"days": {"type": "integer"}, "DAYS": {"type": "integer"}}}, "both be \\$PARAM_DAYS"),
    ({"params": {f"p{n}": {"type": "boolean"} for n in range(21)}}, "the limit is 20"),
    ({"params": {"x": "integer"}}, "type is one of"),
    ({"params": {"x": {"type": "array"}}}, "type is one of"),
    ({"params": {"x": {"type": "integer", "minimun": 1}}}, "Did you mean 'minimum'"),
    ({"params": {"x": {"type": "integer", "minimum": 5, "maximum": 1}}}, "no value fits"),
    ({"params": {"x": {"type": "integer", "minimum": 1, "default": 0}}}, "'default' must be at least 1"),
    ({"params": {"x": {"type": "integer", "default": "week"}}}, "'default' must be an integer"),
    ({"params": {"x": {"type": "integer", "maximum": ""}}}, "'maximum' must be an integer"),
    (text(), "needs an enum or a pattern"),
    (text(pattern=""), "needs an enum or a pattern"),
    (text(enum=[]), "'enum' must have a length of at least 1"),
    (text(pattern="[a-z"), "is no regular expression: unterminated"),
    (text(pattern="[[:digit:]]+"), "POSIX class"),
    (text(pattern="^[a-z]+$", default="a\n"), "'default' must match"),
    (text(enum=["a"], default="b"), "'default' must be one of"),
    (text(pattern=".+", secret=True, default="hunter2"), "A secret has neither"),
]


def test_bad_input_names_its_cause_and_changes_nothing(web):
    other = rows.project("other")
    rows.local_node("theirs", project=other), rows.app("their-app", project=other)

    for keys, cause in BAD:
        with pytest.raises(Failed, match=cause):
            write(**keys)
        assert not Runbook.objects.exists()


def test_a_runbook_cannot_take_an_installed_actions_name(web, add_action):
    def runbook_fix(call): ...

    add_action(runbook_fix)
    with pytest.raises(Failed, match="installed action"):
        write()


def test_each_edit_is_kept_as_a_diff_of_what_it_changed(web):
    write(script="cd /tmp\r\nls")
    write(script="cd /tmp\nls")
    runbook = write(script="cd /tmp\nls -l", run_on={"nodes": ["web-2"]})

    first, second = runbook.revisions.order_by("number")
    assert revisions.diff(first, second).splitlines() == [
        *("@@ run_on @@", "-tag web", "+nodes web-2"),
        *("@@ script @@", " cd /tmp", "-ls", "+ls -l"),
    ]
