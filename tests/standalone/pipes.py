"""Speaking to a stdio program line by line."""

import json
import os
import subprocess
import sys
import tempfile

from mcp import Client, StdioServerParameters

from tests.protocol.hosts import tool_call

SERVER = ["-m", "stardust_mcp.standalone"]
BRIDGE = ["-m", "stardust_mcp.standalone.bridge"]


def line(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"


def official_client(arguments, env, mode):
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=env), mode=mode)


class Program:
    def __init__(self, arguments, env):
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed by __exit__
        self.process = subprocess.Popen(
            [sys.executable, *arguments],
            env={"PATH": os.environ["PATH"], **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.__exit__(*exception)
        self._stderr.close()

    @property
    def stderr(self):
        return os.pread(self._stderr.fileno(), 1 << 20, 0).decode()

    def send(self, *messages):
        self.process.stdin.writelines(map(line, messages))
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.receive()

    def finish(self, *messages):
        """Sends the last messages, closes stdin, and returns all further replies once the program has exited."""
        self.send(*messages)
        self.process.stdin.close()
        replies = [json.loads(reply) for reply in self.process.stdout]
        assert self.process.wait() == 0, self.stderr
        return replies


def data_of(block):
    """The data in the second block of a tool's result."""
    opening, data, closing = block.split("\n")
    assert (opening, closing) == ("```json", "```")
    return json.loads(data)


def status(program, **arguments):
    return data_of(program.ask(tool_call("remote_status", **arguments))["result"]["content"][1]["text"])
