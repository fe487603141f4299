import pytest

from stardust_mcp.remote.connector import Connector, Options
from tests.releases.conftest import agent, open_shop
from tests.remote.conftest import call
from tests.support.sshd import NO_SSH_CONFIG
from tests.vm.machine import boot
from tests.vm.manual import example

__all__ = ["agent", "call", "open_shop"]

_SET_UP = """for user in deploy other; do id $user || useradd --create-home --password '*' $user; done
usermod -aG systemd-journal deploy
mkdir -p /tmp/image/bin
cp /bin/busybox /tmp/image/bin/ && chroot /tmp/image /bin/busybox --install -s /bin
tar -cC /tmp/image . | docker import - busybox"""
_CLEAN_UP = """systemctl stop app || true
systemctl reset-failed
docker rm --force app
rm -rf /srv/app /etc/sudoers.d/other
install -d -o deploy /srv/app"""


@pytest.fixture(scope="session")
def _vm(tmp_path_factory):
    with boot(tmp_path_factory.mktemp("vm")) as machine:
        machine.run(_SET_UP)
        machine.write("/etc/sudoers.d/stardust", example("production.md", "NOPASSWD"))
        yield machine


@pytest.fixture
def vm(_vm):
    """The user `deploy` has what the manual gives it, and `other` has nothing. There is an image `busybox`."""
    _vm.run(_CLEAN_UP)
    return _vm


@pytest.fixture
def deploy(vm):
    return vm.target("deploy", sudo=True, timeout=120)


@pytest.fixture(scope="session")
def connector(tmp_path_factory):
    options = Options(runtime_dir=tmp_path_factory.mktemp("run"), ssh_flags=NO_SSH_CONFIG, connect_timeout=60)
    connector = Connector(options)
    yield connector
    connector.close_masters()
