"""The node's clock against ours."""

from stardust_mcp.remote.findings.evidence import Evidence, Finding, NotChecked, Results, duration, graded
from stardust_mcp.remote.sections import number
from stardust_mcp.remote.shell import sh

# Read before and after the other checks, so that the time they take is never mistaken for drift.
BEFORE = {"clock_before": sh("date +%s")}
AFTER = {"clock_after": sh("date +%s")}


def drift(evidence: Evidence) -> Results:
    before, after = (number("".join(evidence.sections.get(name, []))) for name in (*BEFORE, *AFTER))
    if before is None or after is None:
        yield NotChecked("Clock drift", "date +%s gave no time")
        return
    for offset, direction in ((evidence.began - before - 1, "behind"), (after - evidence.ended, "ahead of")):
        if severity := graded(offset, 2, 60):
            yield Finding(severity, f"The clock is about {duration(offset)} {direction} the platform's.")
