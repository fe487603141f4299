"""File systems that run out of space or inodes."""

from stardust_mcp.remote.findings.evidence import FULL_PERCENT, Evidence, Finding, NotChecked, Results, graded, size

_CRITICAL_PERCENT = 97


def full_disks(evidence: Evidence) -> Results:
    if not evidence.file_systems:
        yield NotChecked("Disks and inodes", "df is missing, or did not answer")
    for disk in sorted(evidence.file_systems, key=lambda disk: -(disk["usagePercent"] or 0)):
        mount, space, inodes = disk["mount"], disk["usagePercent"], disk["inodesPercent"]
        if severity := graded(space, FULL_PERCENT, _CRITICAL_PERCENT):
            free = f"{size(disk['availableBytes'])} of {size(disk['totalBytes'])} free"
            yield Finding(severity, f"The disk {mount} is {space:.0f}% full, with {free}.")
        if severity := graded(inodes, FULL_PERCENT, _CRITICAL_PERCENT):
            yield Finding(severity, f"The disk {mount} has used {inodes:.0f}% of its inodes: it holds too many files.")
    if evidence.file_systems and all(disk["inodesPercent"] is None for disk in evidence.file_systems):
        yield NotChecked("Inodes", "df -i gave no figures")
