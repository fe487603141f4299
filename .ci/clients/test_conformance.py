"""Every server scenario of the official conformance suite. Only what docs/protocol.md excuses may fail."""

import json
import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

from proxy import adding_token

from tests.support.agent import Agent
from tests.support.server import ROOT

SUITE = Path(__file__).parent / "node_modules/.bin/conformance"
IN_BOTH = {"tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"}
MUST_PASS = {
    "2025-11-25": {*IN_BOTH, "server-initialize", "ping"},
    "2026-07-28": {*IN_BOTH, "server-stateless", "http-header-validation", "caching", "sep-2164-resource-not-found"},
}
NEVER_EXCUSED = "wire-schema-valid"


def excuses():
    """Patterns for "scenario:check", from the first column of the manual's table."""
    table = (ROOT / "docs/protocol.md").read_text().partition("### Scenarios that do not apply")[2]
    cells = " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))
    return [name if ":" in name else f"{name}:*" for name in re.findall(r"`(.+?)`", cells)]


def run_suite(port, revision, folder):
    """Each check, with the name of its scenario."""
    options = ["--url", f"http://127.0.0.1:{port}/mcp", "--suite", "all", "--spec-version", revision, "-o", folder]
    subprocess.run([SUITE, "server", *options], stdout=subprocess.DEVNULL, check=False)  # excused failures make it 1
    return [
        (re.sub(r"-\d{4}-\d\d-\d\dT.*", "", path.parent.name.removeprefix("server-")), check)
        for path in folder.glob("*/checks.json")
        for check in json.loads(path.read_text())
    ]


def test_only_the_scenarios_that_do_not_apply_fail(server, tmp_path):
    faults = {}
    with adding_token(server.port, Agent(rate=0).secret) as port:
        for revision, required in MUST_PASS.items():
            checks = run_suite(port, revision, tmp_path / revision)
            assert required <= {name for name, c in checks if c["status"] == "SUCCESS" and c["id"] != NEVER_EXCUSED}
            for name, check in checks:
                if check["status"] in ("FAILURE", "WARNING"):
                    faults[revision, f"{name}:{check['id']}"] = check.get("errorMessage")
    patterns = excuses()
    excusable = {name for _, name in faults if not name.endswith(NEVER_EXCUSED)}
    excused = {name for name in excusable if any(fnmatchcase(name, pattern) for pattern in patterns)}
    assert {key: message for key, message in faults.items() if key[1] not in excused} == {}
    assert [p for p in patterns if not any(fnmatchcase(name, p) for name in excused)] == [], "these excuse nothing"
