"""`node import`. Nothing here dials a host: no worker runs."""

import io
import json

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.importing import formats, hosts
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.protocol.failures import Failed
from tests.support import rows

SSH_CONFIG = """\
# The shop
Host web-1 web-2
    HostName %h.example
    ProxyJump gate

Host gate
    HostName gate.example
    Port 2200

Host *.lan !printer.lan
    User nobody

Host *
    User deploy
"""
ANSIBLE = {
    "_meta": {
        "hostvars": {
            "web-1": {"ansible_host": "192.0.2.1", "ansible_port": 2222, "ansible_user": "ops", "ansible_become": True},
            "db-1": {
                "ansible_host": {"__ansible_unsafe": "192.0.2.2"},
                "ansible_ssh_common_args": "-o StrictHostKeyChecking=no -o ProxyJump=ops@192.0.2.1:2222",
            },
        }
    },
    "all": {"children": ["ungrouped", "prod"]},
    "prod": {"children": ["web", "db"]},
    "web": {"hosts": ["web-1", "web-2.example"]},
    "db": {"hosts": ["db-1"]},
}
DSH = {
    "config": {
        "allowMutations": False,
        "ssh": {"user": "ops"},
        "targets": [
            {"name": "web", "host": "web.example", "port": "2200", "tags": ["eu"], "services": ["nginx"]},
            {"kind": "wsl", "distro": "Ubuntu-24.04", "enabled": False},
        ],
    }
}


@pytest.fixture
def run_import(node_command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(content, *flags):
        text = json.dumps(content, indent=1) if isinstance(content, dict | list) else content
        (tmp_path / "hosts").write_bytes(text if isinstance(text, bytes) else text.encode())
        return node_command("import", tmp_path / "hosts", "--json", *flags)

    return run


def stored():
    return {node.name: (node.address, node.jump and node.jump.name) for node in Node.objects.all()}


def skipped(ran):
    return {row["name"]: row["note"] for row in json.loads(ran.stdout) if row["change"] == "skipped"}


def test_an_ssh_config_means_what_ssh_makes_of_it(run_import):
    assert run_import(SSH_CONFIG).code == 0
    assert stored() == {
        "gate": ("deploy@gate.example:2200", None),
        "web-1": ("deploy@web-1.example:22", "gate"),
        "web-2": ("deploy@web-2.example:22", "gate"),
    }
    assert {(node.identity_file, node.project.name) for node in Node.objects.all()} == {("", "default")}


def test_an_ansible_inventorys_groups_become_tags(run_import):
    rows.project("shop")
    run_import(ANSIBLE, "--project", "Shop")
    assert stored() == {
        "web-1": ("ops@192.0.2.1:2222", None),
        "web-2.example": ("web-2.example", None),
        "db-1": ("192.0.2.2", "web-1"),
    }
    web = Node.by_name("web-1")
    assert (web.tags, web.sudo, web.project.name) == (["prod", "web"], True, "shop")


def test_variables_that_were_exported_with_their_groups_are_inherited(run_import):
    outer = {"children": ["web"], "vars": {"ansible_user": "everyone", "ansible_port": 2200}}
    run_import({"all": outer, "web": {"hosts": ["a.example"], "vars": {"ansible_user": "web"}}})
    assert stored() == {"a.example": ("web@a.example:2200", None)}


def test_a_panel_config_keeps_its_gates(run_import):
    run_import(DSH)
    web, wsl = Node.objects.order_by("pk")
    assert (web.address, web.tags, web.services) == ("ops@web.example:2200", ["eu"], ["nginx"])
    assert (web.allow_mutations, wsl.kind, wsl.host, wsl.enable) == (False, "wsl", "Ubuntu-24.04", False)


@pytest.mark.parametrize("content", [SSH_CONFIG, ANSIBLE, DSH], ids=["ssh", "ansible", "panel"])
def test_a_file_saved_on_windows_changes_nothing_after_the_clean_one(run_import, content):
    run_import(content)
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    for encoding in ("utf-8-sig", "utf-16"):
        ran = run_import(f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding))
        assert {row["change"] for row in json.loads(ran.stdout)} == {"unchanged"}
    assert Entry.objects.filter(action="node_import").count() == Node.objects.count()


def test_included_files_are_followed(run_import, tmp_path):
    (tmp_path / "a.conf").write_text("host=a\nhostname=a.example\nuser=u\n")
    (tmp_path / "a.conf").chmod(0o600)
    run_import(f"Include {tmp_path}/*.conf\n")
    assert stored() == {"a": ("u@a.example:22", None)}


def test_bastions_that_the_file_does_not_list_become_nodes(run_import):
    run_import(
        "Host deep\nProxyJump me@one.example:2200,two.example\n"
        "Host old\nProxyCommand ssh -q -W %h:%p -p 2200 me@one.example\n"
        "Host *\nUser u\n"
    )
    assert stored() == {
        "one.example": ("me@one.example:2200", None),
        "two.example": ("u@two.example:22", "one.example"),
        "deep": ("u@deep:22", "two.example"),
        "old": ("u@old:22", "one.example"),
    }


def test_a_host_that_cannot_be_a_node_is_skipped_with_the_reason(run_import):
    ran = run_import(
        "Host good\nHost GOOD\nHost tunnel\nProxyCommand tunnel-client %h\nHost behind\nProxyJump tunnel\n"
        "Host a\nProxyJump b\nHost b\nProxyJump a\nHost -oProxyCommand=x\nHost odd\nHostName a;b\n"
    )
    reasons = skipped(ran)
    assert (ran.code, list(stored())) == (0, ["good"])
    expected = {"GOOD": "another host", "tunnel": "ProxyCommand", "behind": "tunnel", "odd": "not a host name"}
    assert all(words in reasons[name] for name, words in expected.items()), reasons
    assert {"a", "b", "-oProxyCommand=x"} <= reasons.keys()


def test_what_only_ansible_can_reach_is_skipped(run_import):
    variables = {
        "windows": {"ansible_connection": "winrm"},
        "templated": {"ansible_user": "{{ admin }}"},
        "huge": {"ansible_port": 10**30},
        "nul\0": {},
        "listed": {"ansible_host": ["a", "b"]},
    }
    ran = run_import({"_meta": {"hostvars": variables}})
    assert (ran.code, len(skipped(ran)), stored()) == (1, 5, {})
    assert "winrm" in skipped(ran)["windows"]


def test_an_identity_file_is_kept_only_if_it_is_here(run_import, tmp_path):
    (tmp_path / "key").touch()
    config = f"Host here\nIdentityFile {tmp_path}/key\nHost gone\nIdentityFile {tmp_path}/other\n"
    assert "is not on this machine" in run_import(config).stdout
    assert dict(Node.objects.values_list("name", "identity_file")) == {"here": f"{tmp_path}/key", "gone": ""}
    run_import(config, "--platform-key")
    assert Node.by_name("here").identity_file == ""


def test_a_node_that_exists_keeps_its_project_tags_and_host_key(run_import, box):
    rows.ssh_node(box, "WEB-1", tags=["mine"])
    run_import(ANSIBLE, "--project", "shop")
    node = Node.by_name("web-1")
    assert (node.host, node.project.name, node.host_key) == ("192.0.2.1", "shop", [box.host_key])
    assert node.tags == ["mine", "prod", "web"]


def test_a_dry_run_changes_nothing(run_import):
    assert [row["change"] for row in json.loads(run_import(SSH_CONFIG, "--dry-run").stdout)] == ["created"] * 3
    assert (stored(), Entry.objects.count()) == ({}, 0)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "names no hosts"),
        ("Host a\n  Prot 22\n", "line 2: Bad configuration option: prot"),
        ('Host "a\n', "quote"),
        ("#!/bin/sh\necho {}\n", "never run"),
        ("---\nplugin: amazon.aws.aws_ec2\n", "ansible-inventory -i FILE --list"),
        ("nodes:\n  - name: web-1\n", "stardust-mcp apply"),
        ('// ours\n{"targets": []}', "line 1 has a comment"),
        ('\n# ours\n[{"host": "a"}]', "line 2 has a comment"),
        ('{"all": ', "not usable JSON"),
        ({"all": {"hosts": "web-1"}}, "'hosts' has the wrong form"),
        ({"targets": 7}, "must hold a list"),
        (b"\x7fELF\x02\x01\x01\0\0", "not text"),
        (b" " * (formats.MAX_BYTES + 1), "larger than 8 MiB"),
        ("Host " + " ".join(f"h{n}" for n in range(hosts.MAX_HOSTS + 1)), "the limit is 10000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_unusable_file_gets_one_clear_line(run_import, content, words):
    ran = run_import(content)
    assert (ran.code, words in ran.stderr, ran.stderr.count("\n")) == (1, True, 1), ran.stderr


@pytest.mark.parametrize(
    "content",
    [
        'Host a\nMatch exec "touch MARKER"',
        'Host a\r  "mATCH" exec "touch MARKER"',
        'Host a\n=Ma"tch" exec "touch MARKER"',
        "Host a\ninclude MARKER",
        '{"config": {"TargetsFile": "MARKER"}}',
    ],
)
def test_an_upload_can_neither_run_a_command_nor_read_a_file(tmp_path, content):
    with pytest.raises(Failed, match="on this server"):
        formats.read_hosts(io.BytesIO(content.replace("MARKER", f"{tmp_path}/marker").encode()), uploaded=True)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(("flags", "projects"), [([], {"new"}), (["--dry-run"], set())])
def test_a_project_that_does_not_exist_is_created(run_import, flags, projects):
    assert "no project new" in run_import(ANSIBLE, "--project", "new", *flags).stderr
    assert set(Project.objects.values_list("name", flat=True)) == {node.project.name for node in Node.objects.all()}
    assert set(Project.objects.values_list("name", flat=True)) == projects


def notes(ran):
    return {row["name"]: row["note"] for row in json.loads(ran.stdout)}


def test_a_renamed_node_gets_no_twin_and_still_serves_as_a_bastion(run_import):
    run_import(SSH_CONFIG)
    Node.objects.filter(name="gate").update(name="door", host="GATE.example")
    before = stored()

    ran = run_import(SSH_CONFIG)

    assert (ran.code, stored()) == (0, before)
    assert skipped(ran) == {"gate": "the node door has this address, user and jump already"}


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_host_with_two_names_is_one_node(run_import, flags):
    ran = run_import("Host db db.prod\nHostName db.example\nHost app\nProxyJump db.prod\n", *flags)
    assert [(row["change"], row["jump"]) for row in json.loads(ran.stdout)] == [
        ("created", ""),
        ("skipped", ""),
        ("created", "db"),
    ]


def test_when_a_host_with_two_names_moves_its_node_follows(run_import):
    run_import("Host db\nHostName old.example\nUser u\n")
    run_import("Host db.prod db\nHostName new.example\nUser u\n")
    assert stored() == {"db": ("u@new.example:22", None)}


@pytest.mark.parametrize("flags", [[], ["--project", "other"], ["--project", "other", "--dry-run"]])
def test_another_projects_node_is_not_pointed_elsewhere(run_import, flags):
    run_import("Host db\nHostName theirs.example\nUser u\n", "--project", "shop")

    ran = run_import("Host db\nHostName ours.example\nUser u\nHost app\nProxyJump db\n", *flags)

    assert stored() == {"db": ("u@theirs.example:22", None)}
    assert ("the project shop has" in skipped(ran)["db"], "its jump db" in skipped(ran)["app"]) == (True, True)


def test_a_second_import_lists_each_change_and_drops_a_jump_that_is_gone(run_import):
    run_import(SSH_CONFIG)
    Node.objects.filter(name="web-1").update(user="by-hand")

    ran = run_import(SSH_CONFIG.replace("ProxyJump gate", ""))

    assert notes(ran)["web-1"] == "user: by-hand -> deploy. jump: gate -> none."
    assert stored()["web-1"] == ("deploy@web-1.example:22", None)


def test_a_config_from_a_mac_is_read_and_what_a_node_cannot_keep_is_named(run_import):
    ran = run_import(
        "IgnoreUnknown Mine\nMine yes\nHost old\nHostKeyAlgorithms +ssh-rsa\nHost a\nHost *\nUseKeychain yes\nUser u\n"
    )
    assert notes(ran) == {"old": "If it needs its HostKeyAlgorithms, set that in STARDUST_SSH_CONFIG.", "a": ""}


@pytest.mark.parametrize(
    "proxy",
    [
        "ssh -o StrictHostKeyChecking=no -W %h:%p -q -p 2200 me@gate.example",
        "ssh -qAi KEY me@gate.example -o 'Port 2200' -W [%h]:%p",
        "ssh -o IdentityFile=KEY -vv -l me gate.example -p 2200 nc -w 1 %h %p 2>/dev/null",
        "ssh -W %h:%p -p {{ gate_port }} %r@{{ hostvars['other']['public'] }}",
        "ssh -W %h:%p -p 2200 me@{{ hostvars[groups['gates'][0]].public }}",
    ],
)
def test_a_proxy_command_that_only_jumps_becomes_a_bastion(run_import, tmp_path, proxy):
    (tmp_path / "key").touch()
    arguments = f'-o ControlPath={{{{ a | b }}}} -o ProxyCommand="{proxy}"'.replace("KEY", "~/key")
    web = {"ansible_user": "me", "ansible_ssh_common_args": arguments, "gate_port": 2200}

    run_import(
        {"_meta": {"hostvars": {"web": web, "other": {"public": "gate.example"}}}, "gates": {"hosts": ["other"]}}
    )

    gate = Node.by_name("web").jump
    assert (gate.address, gate.identity_file) == ("me@gate.example:2200", "~/key" if "KEY" in proxy else "")


def test_a_jump_that_is_set_for_all_hosts_does_not_lead_to_the_bastion_itself(run_import):
    run_import({"all": {"hosts": ["gate", "web"], "vars": {"ansible_ssh_common_args": "-J gate"}}})
    assert stored() == {"gate": ("gate", None), "web": ("web", "gate")}


def test_a_port_in_the_host_is_named_and_an_ipv6_address_is_not(run_import):
    ran = run_import([{"name": "a", "host": "web-1:2222"}, {"name": "b", "host": "2001:db8::22"}])
    assert (list(stored()), "holds a port" in ran.stdout) == (["b"], True)


INI = """\
; The shop
gate ansible_host=192.0.2.1

[web]
web-[1:2].example:2222

[prod:children]
web

[web:vars]
ansible_ssh_common_args='-o ProxyCommand="ssh -o StrictHostKeyChecking=no -W %h:%p -q ops@gate"'
"""
YAML = """\
# The shop
all:
  hosts:
    gate: {ansible_host: 192.0.2.1}
  children:
    prod:
      children:
        web:
          hosts:
            web-[1:2].example:
          vars:
            ansible_port: 2222
            ansible_ssh_common_args: -J ops@gate
            password: !vault |
              $ANSIBLE_VAULT;1.1;AES256
              3132
"""


@pytest.mark.slow
@pytest.mark.parametrize("content", [INI, YAML], ids=["ini", "yaml"])
def test_an_ansible_inventory_is_read_with_the_variables_beside_it(run_import, tmp_path, content):
    (tmp_path / "group_vars/all").mkdir(parents=True)
    (tmp_path / "group_vars/all/main.yml").write_text("admin: ops\nansible_user: '{{ admin }}'\n")
    (tmp_path / "group_vars/all/vault.yml").write_text("$ANSIBLE_VAULT;1.1;AES256\n3132\n")

    ran = run_import(content.replace("\n", "\r\n").encode("utf-8-sig"))

    assert stored() == {
        "gate": ("ops@192.0.2.1", None),
        "web-1.example": ("ops@web-1.example:2222", "gate"),
        "web-2.example": ("ops@web-2.example:2222", "gate"),
    }, ran.stderr
    assert (Node.by_name("web-1.example").tags, "all/vault.yml" in notes(ran)["gate"]) == (["prod", "web"], True)


@pytest.mark.slow
def test_an_ansible_inventory_runs_no_lookup_and_an_upload_sees_no_other_file(tmp_path, monkeypatch):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text("ansible_user: from-the-server\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSIBLE_PLAYBOOK_DIR", str(tmp_path))
    content = f"""a\nb ansible_host="{{{{ lookup('pipe', 'touch {tmp_path}/marker') }}}}"\n"""

    found = formats.read_hosts(io.BytesIO(content.encode()), uploaded=True)

    plain, templated = sorted(found, key=lambda host: host.name)
    assert ("user" in plain.values, "only Ansible can fill in" in templated.problem) == (False, True)
    assert not (tmp_path / "marker").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("content", "words"), [("[web]\nweb-1 oops\n", "oops"), ("web:\n  host:\n    a:\n", "(host)")])
def test_a_faulty_ansible_inventory_gets_ansibles_reason(run_import, content, words):
    ran = run_import(content)
    assert (ran.code, words in ran.stderr, ran.stderr.count("\n")) == (1, True, 1), ran.stderr


def test_without_ansible_the_message_says_what_to_install(run_import, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert "ansible-core" in run_import(INI).stderr
