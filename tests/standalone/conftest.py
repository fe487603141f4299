import json
import os
import tempfile

import pytest

from tests.standalone.pipes import SERVER, Program
from tests.support.docker_engine import DockerEngine
from tests.support.sshd import NO_SSH_CONFIG, Sshd


@pytest.fixture
def scratch():
    """The server's temporary folder, with a path short enough for sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


@pytest.fixture
def environment(tmp_path, scratch):
    """Makes an environment in which the server finds only what the test gives it."""

    def environment(config=None, **more):
        inline = {} if config is None else {"DSH_WSX_CONFIG": json.dumps(config)}
        docker = f"unix://{scratch}/docker.sock"
        return {"HOME": str(tmp_path), "TMPDIR": scratch, "DOCKER_HOST": docker, **inline, **more}

    return environment


@pytest.fixture
def launch(environment):
    return lambda config=None, **more: Program(SERVER, environment(config, **more))


@pytest.fixture(scope="package")
def engine():
    with DockerEngine() as engine:
        yield engine


@pytest.fixture(scope="package")
def programs(tmp_path_factory):
    return tmp_path_factory.mktemp("bin")


@pytest.fixture(scope="package")
def on_the_node(programs, engine):
    """The environment of a target's shell."""
    return {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "DOCKER_HOST": engine.host}


@pytest.fixture(scope="package")
def sshd(tmp_path_factory, on_the_node):
    with Sshd(tmp_path_factory.mktemp("sshd"), env=on_the_node) as sshd:
        yield sshd


@pytest.fixture
def ssh_config(sshd):
    known_hosts = sshd.folder / "known_hosts"
    known_hosts.write_text(f"[127.0.0.1]:{sshd.port} {sshd.host_key}\n")
    return {
        "probeOnStart": False,
        "ssh": {
            "identityFile": sshd.identity_file,
            "commonFlags": [*NO_SSH_CONFIG, "-o", f"UserKnownHostsFile={known_hosts}"],
        },
        "targets": [{"id": "box", "host": "127.0.0.1", "port": sshd.port, "user": sshd.user}],
    }
