"""Apps on long polls and agents on jobs: one thread, and a connection for each."""

import asyncio
import json
import time
from collections import defaultdict

import httptools

from benchmarks.client import Client

LONGEST_POLL = 25


class Waiters:
    def __init__(self, port: int) -> None:
        self._port = port
        self.waiting = 0  # requests that are sent, and not yet answered
        self.config_arrivals: defaultdict[int, list[float]] = defaultdict(list)  # by version

    async def follow_config(self, secret: str, first_wait: int) -> None:
        """As an app does: each answer is followed at once by the next poll."""
        streams, etag, seconds = await asyncio.open_connection("127.0.0.1", self._port), "", first_wait
        try:
            while True:
                headers = {"Authorization": f"Bearer {secret}", "If-None-Match": etag}
                reply = await self._ask(streams, f"GET /api/v1/config?wait={seconds}", headers)
                assert reply.status in (200, 304), reply.body
                if reply.status == 200:
                    self.config_arrivals[json.loads(reply.body)["version"]].append(time.monotonic())
                etag, seconds = reply.etag, LONGEST_POLL if etag else seconds
        finally:
            streams[1].close()

    async def wait_for_job(self, secret: str, job_id: int) -> str:
        """The status in which the job ended."""
        arguments = {"action_name": "job_get", "params": {"job_id": job_id, "timeout": 600}}
        body, headers = Client(self._port, secret).request("invoke_action", arguments)
        streams = await asyncio.open_connection("127.0.0.1", self._port)
        reply = await self._ask(streams, "POST /mcp", headers, body)
        streams[1].close()
        result = json.loads(reply.body.rpartition(b"\ndata: ")[2])["result"]["structuredContent"]
        assert "status" in result, result
        return result["status"]

    async def _ask(
        self,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        request: str,
        headers: dict[str, str],
        body: str = "",
    ) -> "_Reply":
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head = f"{request} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n{fields}\r\n"
        streams[1].write((head + body).encode())
        self.waiting += 1
        reply = _Reply()
        while not reply.status:
            received = await streams[0].read(65536)
            assert received, "the server closed the connection"
            reply.parser.feed_data(received)
        self.waiting -= 1
        return reply


class _Reply:
    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.status, self.etag, self.body = 0, "", b""

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"etag":
            self.etag = value.decode()

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.status = self.parser.get_status_code()
