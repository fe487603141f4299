import shutil
from pathlib import Path

import pytest

from stardust_mcp.remote.diagnosis import diagnose


@pytest.mark.skipif(not Path("/dev/shm").is_mount(), reason="needs a tmpfs")
def test_the_file_system_of_the_path_is_shown_even_if_it_is_no_disk(connector, userland):
    disks = diagnose(connector, userland, path="/dev/shm", timeout=60)["disks"]
    assert (disks[0]["mount"], disks[0]["total_bytes"]) == ("/dev/shm", shutil.disk_usage("/dev/shm").total)
    assert disks[0]["inodes_percent"] is not None


def test_the_file_system_of_the_path_is_shown_once(connector, box, tmp_path):
    disks = diagnose(connector, box, path=str(tmp_path), confined=False, timeout=60)["disks"]
    assert len(disks) == len({disk["mount"] for disk in disks})
