"""Searches one log of one node."""

import time
from itertools import takewhile

from stardust_mcp.protocol.failures import Failed, TimedOut
from stardust_mcp.remote import confinement
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.log_search import scripts
from stardust_mcp.remote.log_search.patterns import PatternTable
from stardust_mcp.remote.log_search.query import Query
from stardust_mcp.remote.log_search.reader import Findings, Reader
from stardust_mcp.remote.logs import Container, File, Unit
from stardust_mcp.remote.output import Completed
from stardust_mcp.remote.sections import without_sudo_warnings
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.target import Target

_DISORDER = 60  # seconds by which a file's lines may be out of order


def search(
    connector: Connector, target: Target, source: Unit | File | Container, query: Query, found: Findings, timeout: float
) -> None:
    """Adds to `found`. A search that stops part of the way keeps its count, and names the cause as a problem."""
    deadline, files_before = time.monotonic() + timeout, found.files + found.old_files
    if isinstance(source, File):
        script = scripts.search_files(target, source, query, _starts(connector, target, source, query, timeout))
    elif isinstance(source, Unit):
        script = scripts.search_journal(target, source, query)
    else:
        script = scripts.search_container(target, source, query)
    left = max(deadline - time.monotonic(), 1)
    reader = Reader(query, found, connector.redact, left, from_docker=isinstance(source, Container))
    done = _run(connector, target, script, reader, left)
    if done.timed_out:
        found.problems.insert(0, "The time was up: narrow it with grep or since, or raise timeout")
    elif done.lost:
        found.problems.insert(0, "The connection was lost")
    elif isinstance(source, File):
        confinement.check(done, target, source.path, "search")
        if found.files + found.old_files == files_before:
            cause = "; ".join(found.problems[:3]) or "no such file, or no permission to reach it"
            raise Failed(f"Could not search {source.path[:200]} on {target.name}: {cause}.")
    else:
        done.check(f"search the log of {source.name} on {target.name}")
        if warning := without_sudo_warnings(done.stderr.text).strip():  # such as "You are not seeing messages from…"
            found.problems.append(warning[-500:].rstrip("."))


def _starts(connector: Connector, target: Target, file: File, query: Query, timeout: float) -> dict[str, int]:
    """Where to start in each large file: at the last of the first samples that are all older than `since`."""
    if query.since is None:
        return {}
    reader, before = Reader(query, Findings(PatternTable(0)), connector.redact, timeout), query.since - _DISORDER
    _run(connector, target, scripts.sample_files(target, file, query), reader, timeout)
    return {
        file_id: block
        for file_id, samples in reader.samples.items()
        for block, _ in takewhile(lambda sample: sample[1] < before, samples)
    }


def _run(connector: Connector, target: Target, script: Script, reader: Reader, timeout: float) -> Completed:
    try:
        return connector.run(target, script, timeout=timeout, stdout=reader)
    except TimedOut:
        return Completed(timed_out=True)
