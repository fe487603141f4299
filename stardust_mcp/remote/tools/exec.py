"""remote_exec: one command line."""

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote.output import Completed
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.tools.call import Call


def run(call: Call) -> SummaryResult:
    command, max_bytes = call.arguments["command"], call.arguments["maxBytes"]
    if not command.strip():
        raise InvalidParams("command is empty.", field="command")
    done = call.connector.run(call.target, Script.raw(command), timeout=call.timeout, max_bytes=max_bytes)
    cuts = "".join(
        f" {name} was cut to {max_bytes} of {output.total_bytes} bytes."
        for name, output in (("stdout", done.stdout), ("stderr", done.stderr))
        if output.truncated
    )
    return SummaryResult(
        done.ok,
        f"{call.target.name}: {_outcome(done, call.timeout)}.{cuts}{done.hint}",
        {
            "target": call.target.id,
            "channel": done.channel,
            "exitCode": done.exit_code,
            "timedOut": done.timed_out,
            "durationMs": done.duration_ms,
            "stdout": done.stdout.text,
            "stderr": done.stderr.text,
            "truncated": bool(cuts),
            "stdoutBytes": done.stdout.total_bytes,
            "stderrBytes": done.stderr.total_bytes,
        },
    )


def _outcome(done: Completed, timeout: float) -> str:
    if done.timed_out:
        return f"timed out after {timeout:g} s and {done.kill_outcome}"
    if done.cancelled:
        return f"was cancelled and {done.kill_outcome}"
    if done.lost:
        return "the connection was lost after the command started, so its outcome is unknown"
    return f"exit {done.exit_code} in {done.duration_ms} ms"
