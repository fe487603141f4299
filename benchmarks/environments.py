"""Peers run in virtual environments of their own, which are kept between runs."""

import subprocess
import sys
from pathlib import Path

from benchmarks.figures import progress

FOLDER = Path(__file__).parents[1] / ".tools" / "peers"


def environment_with(name: str, *requirements: str) -> Path:
    """The environment's `bin` folder."""
    folder = FOLDER / name
    installed = folder / "installed"
    if not installed.exists() or installed.read_text() != " ".join(requirements):
        progress(f"installing {' '.join(requirements)}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
        installed.write_text(" ".join(requirements))
    return folder / "bin"
