import json

import pytest

from stardust_mcp.remote.config import ConfigError, parse_config, read_json


def only(entry, **settings):
    (target,) = parse_config({"targets": [entry], **settings}).targets
    return target


def test_the_defaults(tmp_path, monkeypatch):
    monkeypatch.delenv("DSH_HOME", raising=False)
    config = parse_config({})
    assert (config.targets, config.errors, config.enabled, config.allow_mutations) == ((), (), True, True)
    assert (config.probe_interval, config.timeout, config.max_concurrent_probes) == (15, 60, 4)
    assert config.state_file == tmp_path / ".dsh/remote-panel/state.json"
    options = config.options(tmp_path)
    assert (options.connect_timeout, options.ssh_executable, options.control_persist) == (10, "ssh", 60)


def test_a_wrapped_config_with_numbers_as_text_and_unknown_keys():
    config = parse_config({"stateFile": "/s.json", "config": {"timeoutMs": "5000", "stateFile": "", "theme": 1}})
    assert (config.timeout, str(config.state_file)) == (5, "/s.json")


@pytest.mark.parametrize("setting", [{"allowMutations": False}, {"allowMutations": "false"}, {"allowmutations": 0}])
def test_the_gate_reaches_every_target_however_it_is_written(setting):
    assert not only({"host": "a", "allowMutations": True}, **setting).allow_mutations


@pytest.mark.parametrize("payload", [[], {"allowMutations": "maybe"}, {"timeoutMs": "nan"}, {"targets": 3}, {"ssh": 1}])
def test_a_bad_setting_makes_the_source_unusable(payload):
    with pytest.raises(ConfigError):
        parse_config(payload)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"host": "Web.Example"}, "ssh-web.example"),
        ({"ip": "fe80::1", "user": "Ops"}, "ssh-ops-fe80-1"),
        ({"kind": "WSL", "distro": "Ubuntu-24.04"}, "wsl-ubuntu-24.04"),
        ({"hostname": "a" * 80}, "ssh-" + "a" * 60),
    ],
)
def test_an_absent_id_is_derived(entry, expected):
    assert only(entry, ssh={"user": "shared"}).id == expected


@pytest.mark.parametrize("name", ["生产\u3000一", "web\u00a01", "ops 👩\u200d🎨"])
def test_a_name_may_hold_any_visible_text(name):
    assert only({"host": "a", "name": name, "tags": [name]}).name == name


@pytest.mark.parametrize("name", ["a\nb", "a\0", "\x1b[1m", "a\ud800", ["a"]])
def test_a_name_that_is_not_a_line_of_text_is_reported(name):
    assert "name must be one line" in parse_config({"targets": [{"host": "a", "name": name}]}).errors[0]


def test_shared_ssh_settings_fill_in_a_target(tmp_path):
    target = only({"host": "a"}, ssh={"user": "ops", "port": "2200", "identityFile": "~/key"})
    assert (target.name, target.user, target.port, target.identity_file) == ("a", "ops", 2200, f"{tmp_path}/key")


def test_the_default_port_does_not_override_an_alias():
    assert only({"sshConfigHost": "web"}, ssh={"port": 22}).port is None


def test_wsl_has_defaults_of_its_own():
    target = only({"kind": "wsl", "host": "Debian"}, ssh={"user": "ops", "port": 22})
    assert (target.distro, target.user, target.port, target.channel) == ("Debian", "root", 2222, "auto")


def test_bad_and_duplicate_targets_are_skipped_and_listed():
    bad = [{"host": "A"}, {}, 7, {"kind": "telnet"}, {"host": "-x"}, {"host": "b", "port": 1e6}]
    config = parse_config({"targets": [{"host": "a"}, *bad, {"host": "c"}]})
    assert [target.id for target in config.targets] == ["ssh-a", "ssh-c"]
    assert [error.split()[0] for error in config.errors] == [f"targets[{n}]" for n in range(1, 7)]
    assert "duplicate id" in config.errors[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [[{"host": "b"}], {"targets": [{"host": "b"}]}])
def test_a_targets_file_is_appended(tmp_path, content, encoding):
    (tmp_path / "more.json").write_text(json.dumps(content, indent=1), encoding=encoding, newline="\r\n")
    config = parse_config({"targets": [{"host": "a"}], "targetsFile": "~/more.json"})
    assert [target.host for target in config.targets] == ["a", "b"]


def test_a_missing_targets_file_is_listed_and_the_rest_load():
    config = parse_config({"targets": [{"host": "a"}], "targetsFile": "~/none.json"})
    assert len(config.targets) == 1
    assert "none.json: No such file" in config.errors[0]


def test_broken_json_is_reported_with_its_line(tmp_path):
    (tmp_path / "config.json").write_text('{\n"a": }')
    with pytest.raises(ConfigError, match="line 2"):
        read_json(tmp_path / "config.json")
