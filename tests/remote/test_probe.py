import os
import shutil
import signal
import socket
from dataclasses import replace

import pytest

from stardust_mcp.remote import probe as probing
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.remote.diagnosis import diagnose
from stardust_mcp.remote.probe import Collect, next_delay, probe
from tests.support import stand_ins
from tests.support.programs import require


def test_the_figures_agree_with_this_machine(connector, userland):
    reading = probe(connector, userland, timeout=60)
    facts, metrics, uname = reading.facts, reading.metrics, os.uname()
    assert (facts["hostname"], facts["kernel"], facts["arch"]) == (uname.nodename, uname.release, uname.machine)
    assert (facts["cpuCount"], facts["ip"]) == (os.cpu_count(), "127.0.0.1")
    assert metrics["memory"]["totalBytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 <= metrics["cpu"]["usagePercent"] <= 100
    assert {disk["mount"]: disk["totalBytes"] for disk in metrics["disks"]}["/"] == shutil.disk_usage("/").total
    assert metrics["processes"]["total"] >= len(metrics["processes"]["topMem"]) == 5


def test_docker_gpus_and_services_are_read_while_another_section_fails(connector, box, engine, programs, systemd):
    systemd.install(programs)
    systemd.add_running("web")
    stand_ins.install(programs, "nvidia-smi", "echo '0, NVIDIA A100, 37, 40960, 1024, [N/A]'")
    stand_ins.install(programs, "df", "echo broken; exit 1")
    metrics = probe(connector, replace(box, services=("web",)), timeout=60).metrics
    assert metrics["docker"] == {"available": True, "version": "27.0.1", "containers": 2, "running": 1}
    assert metrics["services"] == [{"name": "web", "active": "active", "sub": "running"}]
    assert [*metrics["gpus"][0].values()] == [0, "NVIDIA A100", 37, 40 << 30, 1 << 30, None]
    assert metrics["disks"] == []


@pytest.mark.slow
def test_a_node_whose_dockerd_and_systemd_hang_is_read_and_they_are_unknown(connector, box, programs, systemd):
    systemd.install(programs)
    systemd.process.send_signal(signal.SIGSTOP)
    stand_ins.install(programs, "docker", f'DOCKER_HOST=unix://{programs}/mute exec {require("docker")} "$@"')
    stand_ins.sudo(programs, wants_password=False)
    with socket.create_server(f"{programs}/mute", family=socket.AF_UNIX):
        metrics = probe(connector, replace(box, sudo=True, services=("web", "db")), timeout=20).metrics
    assert metrics["docker"] == {"available": None, "version": None, "containers": None, "running": None}
    assert [service["active"] for service in metrics["services"]] == ["unknown", "unknown"]
    assert stand_ins.calls(programs, "sudo") == []


def test_sections_that_are_switched_off_do_not_run(connector, box, engine):
    metrics = probe(connector, box, timeout=60, collect=Collect(docker=False, processes=False)).metrics
    assert (engine.requests, metrics["processes"]["topCpu"]) == ([], [])


def test_nonsense_from_a_node_gives_no_figures():
    found = dict.fromkeys(("cpu", "load", "uptime", "hardware", "disks", "gpus", "processes"), ["nan inf", "-1"] * 2)
    metrics = probing.parse_metrics(found)
    assert {*metrics["cpu"].values(), *metrics["memory"].values(), probing.parse_facts(found)["uptimeSec"]} == {None}


def test_disks_with_spaces_are_kept_and_pseudo_ones_are_not():
    lines = ["C:\\ 9p 100 30 60 34% /mnt/my disk", "tmpfs tmpfs 9 0 9 0% /run", "overlay overlay 10 5 5 50% /"]
    assert [(disk["mount"], disk["usagePercent"]) for disk in probing.parse_disks(lines)] == [
        ("/mnt/my disk", 33.3),
        ("/", 50),
    ]


def test_an_offline_target_backs_off_to_eight_intervals():
    assert [next_delay(15, failures) for failures in (0, 1, 2, 3, 4, 10**6)] == [15, 30, 60, 120, 120, 120]


def test_a_diagnosis_finds_ports_inodes_and_the_largest_folder(connector, userland, tmp_path):
    (tmp_path / "logs/big").mkdir(parents=True)
    (tmp_path / "logs/small").mkdir()
    (tmp_path / "logs/big/file").write_bytes(os.urandom(1 << 20))
    target = replace(userland, readable_paths=(str(tmp_path),))
    report = diagnose(connector, target, path=f"{tmp_path}/logs", timeout=60)
    assert ("tcp", "127.0.0.1", userland.port) in [(*row.values(),)[:3] for row in report["listening_ports"]]
    assert "inodes_percent" in report["disks"][0]
    assert report["top_mem"][0]["mem_percent"] > 0
    assert report["largest_folders"][-1]["path"] == f"{tmp_path}/logs/small"
    assert report["largest_folders"][1]["size_bytes"] >= 1 << 20
    assert report["largest_folders_complete"]


def test_a_diagnosis_names_failed_units_and_may_measure_a_mount_point(connector, box, programs, systemd):
    systemd.install(programs)
    systemd.add_running("web")
    systemd.add_failed("db")
    stand_ins.install(programs, "du", r"printf '8\t./var\n'; exit 1")
    report = diagnose(connector, box, path="/", timeout=60)
    assert report["failed_units"] == ["db.service"]
    assert (report["largest_folders"], report["largest_folders_complete"]) == (
        [{"path": "/var", "size_bytes": 8192}],
        False,
    )


def test_a_diagnosis_measures_no_other_path(connector, box, tmp_path):
    with pytest.raises(OutsideReadablePaths):
        diagnose(connector, box, path=str(tmp_path), timeout=60)
