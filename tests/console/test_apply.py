import json
import re

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from stardust_mcp.fleet.models import Health, Node, Project
from tests.support.server import manage

INVENTORY = """\
projects:
  - name: shop
nodes:
  - name: web-1
    project: shop
    host: 127.0.0.1
    port: 2222
    jump: bastion
    sudo: true
    tags: [web, no, 1.10]
  - name: bastion
    host: 127.0.0.1
"""


@pytest.fixture
def apply(db, tmp_path, capsys):
    """The changes as printed, or the error."""

    def apply(content, *flags, name="inventory.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        try:
            call_command("apply", tmp_path / name, "--json", *flags)
        except SystemExit as exit:
            assert exit.code == 1
            return capsys.readouterr().err
        return {row["name"]: (row["change"], *row["keys"]) for row in json.loads(capsys.readouterr().out)}

    return apply


def test_it_creates_then_updates_and_never_deletes(apply):
    assert {change[0] for change in apply(INVENTORY).values()} == {"created"}
    assert set(apply(INVENTORY).values()) == {("unchanged",)}
    assert apply("nodes: [{name: WEB-1, port: 22, jump: null}]") == {"web-1": ("updated", "jump", "port")}
    node = Node.objects.get(name="web-1")
    assert (node.port, node.jump, node.tags, Node.objects.count()) == (22, None, ["web", "no", "1.10"], 2)


def test_a_dry_run_shows_the_changes_and_makes_none(apply):
    assert apply(INVENTORY, "--dry-run")["shop"] == ("created",)
    assert not Project.objects.exists()


@pytest.mark.parametrize(
    "saved",
    [
        INVENTORY.encode("utf-8-sig"),
        INVENTORY.encode("utf-16"),
        INVENTORY.replace("\n", "\r\n\r\n"),
        INVENTORY.replace("2222", '"2222"').replace("true", "'Yes'"),
        INVENTORY.replace("nodes:", "Nodes:").replace("host:", "HOST:").replace("project: shop", "project: Shop"),
    ],
    ids=["BOM", "UTF-16", "CRLF and blank lines", "quoted", "letter case"],
)
def test_a_file_as_people_save_it_loads_like_a_clean_one(apply, saved):
    assert len(apply(saved)) == 3
    assert set(apply(INVENTORY).values()) == {("unchanged",)}


def test_a_comment_in_json_is_named(apply):
    assert "line 2 has a comment" in apply('{\n// ours\n"nodes": []}', name="inventory.json")


def test_json_with_a_bom_loads(apply):
    content = json.dumps({"nodes": [{"name": "a", "kind": "local", "sudo": True, "port": 22}]}).encode("utf-8-sig")
    assert apply(content, name="inventory.JSON") == {"a": ("created", "kind", "port", "sudo")}


@pytest.mark.parametrize(
    ("addition", "error"),
    [
        ("    port: many", r"nodes, row 2 \(bastion\): port: .*many"),
        ("    port: 70000", r"row 2 \(bastion\): port: .*65535"),
        ("  - {name: c, host: 'web-1:2222'}", r"row 3 \(c\): host: .*holds a port"),
        ("    prot: 22", r"row 2 \(bastion\): prot: Unknown key.*port"),
        ("    project: nowhere", r"row 2 \(bastion\): project: There is no project named 'nowhere'"),
        ("    sudo: maybe", r"row 2 \(bastion\): sudo: Got 'maybe'"),
        ("    host_key: ssh-ed25519 AAAA...", r"row 2 \(bastion\): host_key: "),
        ("    user: -oProxyCommand=id", r"row 2 \(bastion\): user: "),
        ("    jump: web-1", r"nodes: jump: .*circle"),
        ("    host: again", r"line 13: 'host' is given twice"),
        ("  - name: Web-1", r"nodes, row 3: name: Row 1 is"),
        ("  - host: a", r"nodes, row 3: name: Every row needs one"),
        ("nodse: []", r"nodse: Unknown key.*nodes"),
        ("\tport: 1", r"line 13.*tab"),
    ],
)
def test_a_bad_inventory_changes_nothing_and_names_the_row_and_key(apply, addition, error):
    message = apply(INVENTORY + addition)
    assert re.search(error, message)
    assert (message.count("\n"), Project.objects.count()) == (1, 0)


def test_aliases_cannot_expand_without_end(apply, monkeypatch):
    monkeypatch.setattr("stardust_mcp.inventory.inventory_file.MAX_VALUES", 1000)
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    assert "more than 1000 values" in apply("\n".join(levels))


def test_a_name_is_the_same_however_its_accents_are_encoded(apply):
    assert apply("projects: [{name: cafe\u0301}]") == {"caf\u00e9": ("created",)}
    assert apply("projects: [{name: cafe\u0301}]") == {"caf\u00e9": ("unchanged",)}


def test_a_name_that_the_locale_cannot_print_is_escaped(db, tmp_path):
    (tmp_path / "inventory.yaml").write_text("projects: [{name: caf\u00e9}]")
    assert "caf\\xe9" in manage("apply", tmp_path / "inventory.yaml", PYTHONIOENCODING="ascii").stdout


def test_a_long_inventory_takes_few_queries_under_the_write_lock(apply):
    for port, change in (22, ("created", "host", "jump", "port")), (2222, ("updated", "port")):
        web = "".join(f"- {{name: web-{n}, host: 127.0.0.1, port: {port}, jump: Gate}}\n" for n in range(200))
        with CaptureQueriesContext(connection) as queries:
            assert apply(f"nodes:\n{web}- {{name: gate, host: 127.0.0.1}}")["web-7"] == change
        assert len(queries) < 40
        assert Health.objects.filter(node__port=port, node__jump__name="gate").count() == 200


def test_a_bad_value_is_found_without_the_database(apply):
    with CaptureQueriesContext(connection) as queries:
        assert "port" in apply(INVENTORY + "    port: 70000\n")
    assert not [query for query in queries if query["sql"].startswith(("BEGIN", "SAVEPOINT", "INSERT"))]


def test_a_circle_of_jumps_through_a_node_that_the_file_does_not_name_is_refused(apply):
    apply("nodes: [{name: a, host: a}, {name: b, host: b}, {name: c, host: c, jump: a}]")
    assert "circle" in apply("nodes: [{name: a, jump: b}, {name: b, jump: c}]")
