"""One attempt to connect from a node, and the stage at which it ended."""

import re
from dataclasses import dataclass, field

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.checks.destination import Destination
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.sections import PRELUDE
from stardust_mcp.remote.shell import join, sh
from stardust_mcp.remote.target import Target

# -q comes first, or curl reads .curlrc, which could turn on redirects or add credentials. No file can be made under
# /dev/null, so the transfer ends at the body's first byte. Of -v, only curl's own remarks leave the node.
_CURL = r"""attempt() {
  { curl -q -sS -v --globoff --noproxy '*' --max-time @seconds@ --output /dev/null/body --write-out @format@ "$@" 2>&1
    echo "exit $?"
  } </dev/null | grep -a -E '^(curl: |result |exit |\* +(Connected to|ALPN|TLS|(Immediate )?connect .*fail))'
}"""
_FORMAT = r"\nresult %{http_code} %{time_namelookup} %{time_connect} %{time_appconnect} %{time_starttransfer} "
_FORMAT += r"%{time_total} %{remote_ip}\n"
_REQUEST = """command -v curl >/dev/null || exit 127
attempt --proto =http,https --user-agent stardust-mcp-check --url @url@"""
# curl looks at telnet options once it is connected, and gives up at an unknown one before it sends anything.
_CONNECT = """if curl -q -V 2>/dev/null | grep -q '^Protocols:.* telnet'; then
  attempt --telnet-option NONE=1 --url @url@
  exit
elif command -v bash >/dev/null; then
  bounded @seconds@ bash -c ': <>"/dev/tcp/$1/$2"' bash @host@ @port@
elif ! command -v nc >/dev/null; then
  exit 127
elif nc -h 2>&1 | grep -q '[[:space:]]-z'; then
  bounded @seconds@ nc -z -v @host@ @port@
else
  bounded @seconds@ nc @host@ @port@ -e true
fi </dev/null 2>&1
echo "exit $?" """

_NO_TOOL, _KILLED = 127, 137
_CURL_NO_SUCH_HOST, _CURL_NO_CONNECTION, _CURL_TIMED_OUT = 6, 7, 28
_CURL_TELNET_OPTION = (48, 49)
_CURL_TLS = (35, 51, 58, 59, 60, 77, 83)
_CURL_USAGE = (2, 3, 4)
_RESULT = re.compile(r"result (\d{3})((?: \d+\.\d+){5}) (\S*)", re.ASCII)
_NO_SUCH_HOST = re.compile(r"not known|name resolution|bad address|getaddrinfo|lookup failed|resolve|No address")


@dataclass(frozen=True)
class Attempt:
    failed_stage: str | None
    cause: str = ""
    status: int | None = None
    ip: str | None = None
    times_ms: dict[str, float] = field(default_factory=dict)  # empty if the tool keeps none


def attempt(connector: Connector, target: Target, to: Destination, *, seconds: int) -> Attempt:
    if to.scheme:
        command = sh(_REQUEST, url=str(to))
    else:
        command = sh(_CONNECT, url=f"telnet://{to.address}", host=str(to.host), port=to.port, seconds=seconds)
    script = join(PRELUDE, sh(_CURL, seconds=seconds, format=_FORMAT), command)
    done = connector.run(target, script, timeout=seconds + connector.options.connect_timeout)
    if done.exit_code == _NO_TOOL:
        missing = "curl. Without it, host and port still check the connection" if to.scheme else "curl, bash or nc"
        raise Failed(f"Nothing was checked, because {target.name} has no {missing}.")
    *lines, last = done.check(f"check {to} from {target.name}").stdout.text.splitlines() or [""]
    if not re.fullmatch("exit [0-9]+", last):
        raise Failed(f"Could not check {to} from {target.name}: {done.stderr.text.strip()[-300:] or 'no result'}.")
    code = int(last.removeprefix("exit "))
    result = next(filter(None, map(_RESULT.fullmatch, reversed(lines))), None)
    if result and code not in _CURL_USAGE:
        return _by_curl(to, code, result, lines)
    if to.scheme or any(line.startswith("curl: ") for line in lines):
        raise Failed(f"Could not check {to} from {target.name}: {_curl_error(lines) or f'curl exited with {code}'}.")
    return _by_shell(code, lines, seconds)


def _by_curl(to: Destination, code: int, result: re.Match[str], lines: list[str]) -> Attempt:
    status, ip = int(result[1]), result[3] or None
    *ends, total = map(float, result[2].split())
    ended_at = dict(zip(("dns", "tcp", "tls", "http"), ends, strict=True))
    cause = _curl_error(lines)
    # Some versions state the time of the connection only once TLS is up as well.
    connected = ended_at["tcp"] or code in _CURL_TLS or any(re.match(r"\* +(Connected|ALPN|TLS)", x) for x in lines)
    if status >= 200:  # whatever became of the body
        failed, cause = ("http", f"the server answered {status}") if status >= 400 else (None, "")
    elif code in _CURL_TELNET_OPTION:
        failed, cause = None, ""
    elif code == _CURL_NO_SUCH_HOST or (code == _CURL_TIMED_OUT and "Resolving" in cause):
        failed = "dns"
    elif code == _CURL_NO_CONNECTION or not connected:
        reasons = (line.rpartition(": ")[2] for line in reversed(lines) if re.match(r"\* .*connect .*fail", line))
        failed, cause = "tcp", next(reasons, cause)
    elif not to.scheme:
        failed, cause = None, ""
    else:
        failed = "tls" if "tls" in to.stages and not ended_at["tls"] else "http"
    times, began = {}, 0.0
    for stage in to.stages:
        end = total if stage == failed and status < 200 else ended_at[stage]
        if end or stage == failed:
            times[stage], began = round(max(end - began, 0) * 1000, 1), end
        if stage == failed:
            break
    return Attempt(failed, cause, status if status >= 200 else None, ip, times)


def _curl_error(lines: list[str]) -> str:
    return next((re.sub(r"^curl: (\(\d+\) )?", "", line)[:300] for line in lines if line.startswith("curl: ")), "")


def _by_shell(code: int, lines: list[str], seconds: int) -> Attempt:
    if code == 0:
        return Attempt(None)
    if code == _KILLED:
        return Attempt("tcp", f"no connection within {seconds} s, the name's look-up included")
    cause = lines[0][:300] if lines else f"exit code {code}"
    return Attempt("dns" if _NO_SUCH_HOST.search(cause) else "tcp", cause)
