import sys
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core import cli
from stardust_mcp.core.single_run import single_run
from stardust_mcp.fleet import enrolment, key_rotation, ssh_key
from stardust_mcp.fleet.importing.formats import read_hosts
from stardust_mcp.fleet.importing.importer import import_hosts
from stardust_mcp.fleet.inventory import Projects
from stardust_mcp.fleet.key_rotation import Outcome, Status
from stardust_mcp.fleet.models import Node, Project, SshKey
from stardust_mcp.protocol.failures import Failed

T = TypeVar("T")


class Command(cli.Command):
    help = "Enrol nodes: import them, pin their host keys, and test the way to them. Rotate the platform's key."

    def add_arguments(self, parser: ArgumentParser) -> None:
        importing = self.subcommand(parser, "import", self.import_file, listing=True)
        importing.add_argument("file", metavar="FILE", help="- reads standard input")
        importing.add_argument("--project", help="for new nodes; created if need be (default: default)")
        importing.add_argument("--platform-key", action="store_true", help="ignore the identity files that FILE names")
        importing.add_argument("--dry-run", action="store_true", help="show the changes without making them")
        trust = self.subcommand(parser, "trust", self.trust, listing=True)
        trust.add_argument(
            "--yes", action="store_true", help="pin new keys without asking, as it does with no terminal"
        )
        trust.add_argument("--replace", action="store_true", help="also pin a key that has changed")
        trust.add_argument(
            "--fingerprint", action="append", default=[], metavar="SHA256:…", help="pin only these (repeatable)"
        )
        for each in (trust, self.subcommand(parser, "test", self.test, listing=True)):
            each.add_argument("names", nargs="*", metavar="NAME")
            each.add_argument("--all", action="store_true", dest="every", help="every enabled node")
        self.subcommand(parser, "public-key", self.public_key)
        rotate = self.subcommand(parser, "rotate-key", self.rotate_key, listing=True)
        rotate.add_argument("--dry-run", action="store_true", help="log in and read each host's file; change nothing")
        rotate.add_argument(
            "--abandon",
            action="extend",
            nargs="+",
            default=[],
            metavar="NAME",
            help="delete the old key even if these nodes still need it",
        )

    def import_file(
        self, file: str, project: str | None, platform_key: bool, dry_run: bool, as_json: bool, **_: Any
    ) -> None:
        """Create or update nodes from an OpenSSH config, an Ansible inventory or a dsh-remote-panel config."""
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
            hosts = read_hosts(source, folder=None if file == "-" else Path(file).parent)
        home = self._project(project, dry_run) if project else None
        counted = partial(self._counting, "Importing", total=len(hosts))
        outcomes = import_hosts(
            self.actor, hosts, project=home, platform_key=platform_key, dry_run=dry_run, progress=counted
        )
        self.print_rows([asdict(each) for each in outcomes], as_json, ("name", "change", "address", "jump", "note"))
        counts = Counter(each.change for each in outcomes)
        if not any(each.node for each in outcomes):
            raise Failed("Every host was skipped.")
        self.say(", ".join(f"{count} {change}" for change, count in counts.items()) + ".")
        self.say("A dry run: nothing was changed." if dry_run else "Next: `node trust --all`, then `node test --all`.")

    def trust(self, names: list[str], every: bool, as_json: bool, **options: Any) -> None:
        """Show the fingerprints of the nodes' host keys, and pin them. Bastions come first."""
        nodes = [node for node in _chosen(names, every) if names or node.kind == "ssh"]
        rows = []
        for group in enrolment.bastions_first(nodes):
            scans = sorted(self._counting("Scanning", enrolment.scan(group), len(group)), key=lambda s: s.node.name)
            objections = {scan: _objection(scan, options["fingerprint"], options["replace"]) for scan in scans}
            wanted = [scan for scan in scans if scan.state != "pinned" and not objections[scan]]
            if not (options["yes"] or options["fingerprint"] or self._confirmed(wanted)):
                objections |= dict.fromkeys(wanted, "Declined.")
            rows += [self._settle(scan, objections[scan]) for scan in scans]
        self.print_rows(rows, as_json)
        if refused := sum(not row["trusted"] for row in rows):
            raise Failed(f"{refused} of {len(rows)} nodes were not pinned.")

    def test(self, names: list[str], every: bool, as_json: bool, **_: Any) -> None:
        """Connect afresh to each node, and name the stage that fails: name, tcp, host_key, login or sudo."""
        nodes = _chosen(names, every)
        rows = [
            {"name": node.name, "ok": verdict.ok, "failed_stage": verdict.failed_stage, "message": verdict.message}
            for node, verdict in self._counting("Testing", enrolment.check(nodes), len(nodes))
        ]
        self.print_rows(sorted(rows, key=lambda row: (row["ok"], row["name"])), as_json)
        if failed := sum(not row["ok"] for row in rows):
            raise Failed(f"{failed} of {len(rows)} nodes failed the test.")

    def public_key(self, **_: Any) -> None:
        """Print the platform's public key, as a line for a node's authorized_keys."""
        self.stdout.write(ssh_key.public_key())

    def rotate_key(self, dry_run: bool, abandon: list[str], as_json: bool, **_: Any) -> None:
        """Replace the platform's SSH key on every host, or go on with an unfinished rotation."""
        abandoned = [Node.by_name(name) for name in abandon]
        if not SshKey.objects.exists():
            self.print_rows([], as_json)
            self.say("The platform has no SSH key to rotate yet. `node public-key` makes the first.")
        elif dry_run:
            self._preview_rotation(abandoned, as_json)
        else:
            with single_run("node rotate-key"):
                self._rotate(abandoned, as_json)

    def _preview_rotation(self, abandoned: list[Node], as_json: bool) -> None:
        outcomes = list(key_rotation.preview(self._counting))
        self._print_outcomes(outcomes, as_json)
        would = "go on with the unfinished rotation" if key_rotation.is_unfinished() else "make a new key"
        self.say(f"A dry run: nothing was changed. A real one would {would}.")
        if left := sum(each.status == Status.PENDING and each.node not in abandoned for each in outcomes):
            raise Failed(f"{left} of {len(outcomes)} nodes would keep the old key.")

    def _rotate(self, abandoned: list[Node], as_json: bool) -> None:
        rotation = key_rotation.Rotation(self.actor, self._counting)
        self.say(f"The new key: {rotation.new.public}")
        outcomes = rotation.run(abandoned)
        self._print_outcomes(outcomes, as_json)
        counts = Counter(each.status for each in outcomes)
        self.say("Make a backup now: one from before the rotation lacks the new key.")
        if counts[Status.PENDING]:
            raise Failed(
                f"The rotation is unfinished on {counts[Status.PENDING]} of {len(outcomes)} nodes, so the old key is "
                "kept. Run this again when they are mended; `--abandon NAME` finishes without a node."
            )
        self.say("The rotation is finished, and the old key is deleted.")
        if counts[Status.ABANDONED]:
            self.say(f"The abandoned nodes need the new key, and may still accept the old one: {rotation.old.public}")

    def _print_outcomes(self, outcomes: list[Outcome], as_json: bool) -> None:
        rows = [
            {"name": each.node.name, "status": each.status.value, "message": each.message}
            for each in (*outcomes, *key_rotation.skipped_nodes())
        ]
        self.print_rows(sorted(rows, key=lambda row: (row["status"], row["name"])), as_json)

    def _project(self, name: str, dry_run: bool) -> Project:
        if not Project.objects.filter(Project.called(name)).exists():
            self.say(f"There was no project {name}, so it is created.")
            if dry_run:
                return Project(name=name)
            Projects().apply({"name": name})
            record_change(self.actor, "project_create", {"name": name}, [Project.by_name(name)])
        return Project.by_name(name)

    def _confirmed(self, scans: list[enrolment.Scan]) -> bool:
        if not (scans and sys.stdin.isatty()):
            return True
        for scan in scans:
            self.say(f"{scan.key and scan.key.fingerprint}  {scan.node.name} ({scan.node.address}), {scan.state}")
        self.stderr.write("Pin these? [y/N] ", style_func=str, ending="")
        self.stderr.flush()
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def _settle(self, scan: enrolment.Scan, objection: str) -> dict[str, Any]:
        message = objection or {"new": "Pinned.", "changed": "Replaced.", "pinned": "Pinned already."}[scan.state]
        if scan.key and not objection and scan.state != "pinned":
            enrolment.pin(self.actor, scan.node, scan.key)
        key = {"type": scan.key and scan.key.type, "fingerprint": scan.key and scan.key.fingerprint}
        return {"name": scan.node.name, "trusted": not objection, **key, "message": message}

    def _counting(self, doing: str, items: Iterable[T], total: int) -> Iterator[T]:
        """Passes the items on, and says how far it has come about once a second."""
        said_at = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if time.monotonic() - said_at >= 1 and done < total:
                self.say(f"{doing}: {done} of {total}")
                said_at = time.monotonic()


def _chosen(names: list[str], every: bool) -> list[Node]:
    if bool(names) == every:
        raise Failed("Name the nodes, or pass --all.")
    return list(Node.objects.filter(enable=True) if every else dict.fromkeys(map(Node.by_name, names)))


def _objection(scan: enrolment.Scan, fingerprints: list[str], replace: bool) -> str:
    if scan.key is None:
        return scan.error
    if fingerprints:
        return "" if scan.key.fingerprint in fingerprints else "This is not a fingerprint that was given."
    if scan.state == "changed" and not replace:
        return "The key has changed, which can mean an attack. If the change is expected, pass --replace."
    return ""
