"""A real systemd: a user manager in a cgroup and namespaces of its own. It has no journal, and sees only our units."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import stand_ins
from tests.support.programs import eventually, require, unavailable

# A unit with these settings that keeps crashing soon reaches its start limit, and stays there.
RESTARTS_AT_ONCE = ("Restart=always", "RestartSec=0", "StartLimitInterval=1h")
# A user manager starts only where the system seems booted by systemd, and takes the root of its cgroup namespace.
_BOOT = """echo $$ >"$1/cgroup.procs" && exec unshare --mount --cgroup sh -ec '
mount -t tmpfs none /run && mkdir -p /run/systemd/system
mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup
exec "$0" --user --log-target=console' "$2" """


class Systemd:
    """`with Systemd() as systemd`. `install(folder)` writes the `systemctl` that reaches it."""

    def __enter__(self):
        manager, systemctl = require("systemd", "/lib/systemd"), require("systemctl")
        self._cgroup = _new_cgroup()
        self._folder = Path(tempfile.mkdtemp())  # a test's own folder can be too deep for a socket
        self._units, nothing = self._folder / "units", self._folder / "empty"
        self._units.mkdir()
        nothing.mkdir()
        for target in ("default", "basic", "shutdown"):
            (self._units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": self._folder,
            "XDG_RUNTIME_DIR": self._folder,
            "SYSTEMD_UNIT_PATH": self._units,
            "SYSTEMD_GENERATOR_PATH": nothing,
            "SYSTEMD_ENVIRONMENT_GENERATOR_PATH": nothing,
        }
        with (self._folder / "log").open("w") as log:
            argv = ["sh", "-c", _BOOT, "sh", self._cgroup, manager]
            self.process = subprocess.Popen(argv, env=environment, stdout=log, stderr=log, start_new_session=True)
        self.enter = ["nsenter", "--mount", f"--target={self.process.pid}"]
        self._systemctl = [*self.enter, "env", f"XDG_RUNTIME_DIR={self._folder}", systemctl, "--user"]
        try:
            eventually(self._running)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        (self._cgroup / "cgroup.kill").write_text("1")
        self.process.wait()
        eventually(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()
        shutil.rmtree(self._folder)

    def install(self, folder):
        stand_ins.install(folder, "systemctl", f'exec {shlex.join(self._systemctl)} "$@"')

    def add(self, name, *settings):
        """A service with these lines in its [Service] section."""
        (self._units / f"{name}.service").write_text("\n".join(["[Service]", *settings, ""]))
        self.systemctl("daemon-reload")

    def add_running(self, name):
        self.add(name, "ExecStart=sleep infinity", "ExecReload=true")
        self.systemctl("start", name)

    def add_failed(self, name):
        self.add(name, "Type=oneshot", "ExecStart=false")
        self.systemctl("start", name, check=False)

    def show(self, name, key):
        return self.systemctl("show", "--value", f"--property={key}", name)

    def systemctl(self, *words, check=True):
        done = subprocess.run([*self._systemctl, *words], capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def _running(self):
        if self.process.poll() is not None:
            unavailable(f"systemd cannot run here: {(self._folder / 'log').read_text()}")
        return self.systemctl("is-system-running", check=False) == "running"


def _new_cgroup():
    """A child of this process's own cgroup."""
    if os.getuid() != 0:
        unavailable("running systemd needs root")
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    if not root:
        unavailable("running systemd needs cgroup v2")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    try:
        return Path(tempfile.mkdtemp(prefix="stardust-test-", dir=root + own))
    except OSError as error:
        unavailable(f"running systemd needs a cgroup of its own: {error}")
