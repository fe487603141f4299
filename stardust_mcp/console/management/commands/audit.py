from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from stardust_mcp.audit import chain, export, stats
from stardust_mcp.audit.feed import Feed
from stardust_mcp.audit.labels import names_in, row_named
from stardust_mcp.audit.models import Entry, Kind, Outcome
from stardust_mcp.audit.selection import Selection
from stardust_mcp.console import audit_listing
from stardust_mcp.core import cli
from stardust_mcp.core.stopping import stop_on_signals
from stardust_mcp.core.times import parse_time
from stardust_mcp.protocol.failures import Failed

MAX_LISTED = 10_000
_TIME = "an ISO 8601 time, or a time ago such as 12h or 7d"


class Command(cli.Command):
    help = "Read, check and prune the record of calls and changes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        latest = _with_filters(self.subcommand(parser, "list", self.list_latest, listing=True))
        latest.add_argument("--limit", type=int, default=50, metavar="N", help="default: %(default)s")
        _with_filters(self.subcommand(parser, "stats", self.stats, listing=True))
        exporting = _with_filters(self.subcommand(parser, "export", self.export))
        exporting.add_argument(
            "--format", type=str.lower, choices=export.FORMATS, default="jsonl", dest="form", help="default: jsonl"
        )
        exporting.add_argument(
            "--after",
            type=cli.argument_type(_row_id),
            metavar="ID",
            help="the rows that finished after this one, the last that was printed; 0 for all finished rows",
        )
        exporting.add_argument("--follow", action="store_true", help="keep printing rows as they finish")
        self.subcommand(parser, "verify", self.verify).add_argument(
            "--head",
            type=cli.argument_type(chain.Link.parse),
            help="a head that was printed earlier and kept elsewhere",
        )
        self.subcommand(parser, "prune", self.prune).add_argument(
            "--until", type=cli.argument_type(parse_time), required=True, metavar="TIME", help=_TIME
        )

    def list_latest(self, limit: int, as_json: bool, **filters: Any) -> None:
        """List entries, the newest first."""
        if not 1 <= limit <= MAX_LISTED:
            raise Failed(f"--limit must be from 1 to {MAX_LISTED}; `audit export` has no limit.")
        entries = list(_selected(filters)[: limit + 1])
        self.print_rows([(export.as_row if as_json else _brief)(entry) for entry in entries[:limit]], as_json)
        if len(entries) > limit:
            self.say(f"These are the newest {limit}; --limit shows more, and `audit export` all.")

    def stats(self, as_json: bool, **filters: Any) -> None:
        """Count calls by outcome, token, tool and action. The denied ones were either held or refused."""
        counted = stats.statistics(_selected(filters))
        if as_json:
            self.print_json(counted)
            return
        groups = {key: counts for key, counts in counted.items() if isinstance(counts, dict)}
        self.print_fields({key: value for key, value in counted.items() if key not in groups}, as_json=False)
        for key, counts in groups.items():
            if counts:
                self.stdout.write("")
                self.print_rows(
                    [{key.removeprefix("by_"): name, "calls": n} for name, n in counts.items()], as_json=False
                )

    def export(self, form: str, after: int | None, follow: bool, **filters: Any) -> None:
        """Stream entries to stdout, the oldest first. With --after or --follow, in the order in which they finished."""
        if follow and filters["until"]:
            raise Failed("--follow has no end, so it cannot go with --until.")
        if after is None and not follow:
            for line in export.FORMATS[form](export.oldest_first(_selected(filters))):
                self.stdout.write(line, ending="")
            return
        feed = Feed(_selected(filters), after or 0, warn=self.say)
        for line in export.FORMATS[form](feed.follow(stop_on_signals()) if follow else feed.catch_up()):
            self.stdout.write(line, ending="")
            self.stdout.flush()
        if feed.missed:
            raise Failed(f"The export is incomplete: {feed.missed} rows were gone. `audit verify` finds a removal.")

    def verify(self, head: chain.Link | None, **_: Any) -> None:
        """Check that no row was changed, removed or inserted, and print the chain's head alone on stdout."""
        chain.seal()
        verified = chain.verify(head)
        self.stdout.write(str(verified.head))
        self.say(f"The audit is intact: {verified.sealed} rows are sealed, and {verified.unsealed} are not yet.")
        if lost := chain.lost_records():
            self.say(f"But {lost} records never reached it. `audit list --action audit_loss` says when and why.")

    def prune(self, until: datetime, **_: Any) -> None:
        """Remove the entries before a time. What is left still verifies."""
        self.say(f"Removed {chain.prune(self.actor, until)} entries.")


def _with_filters(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--token", metavar="NAME", help="the calls of this token, also if it was deleted")
    parser.add_argument("--action", metavar="NAME", help="an action or a tool")
    parser.add_argument("--node", metavar="NAME", help="what touched this node, or one that had the name, or that id")
    parser.add_argument("--since", metavar="TIME", help=_TIME)
    parser.add_argument("--until", metavar="TIME", help=_TIME)
    parser.add_argument("--outcome", type=str.lower, choices=Outcome.values)
    parser.add_argument("--held", type=str.lower, choices=["yes", "no"], help="whether it was held for approval")
    parser.add_argument("--kind", type=str.lower, choices=Kind.values)
    return parser


def _row_id(text: str) -> int:
    if not text.strip().isdecimal():
        raise ValueError(f"{text!r} is neither the id of a row nor 0")
    return int(text)


def _selected(filters: dict[str, Any]) -> QuerySet[Entry]:
    if name := filters["node"]:
        is_name = name.isdecimal() and row_named("node", name)  # here a name of digits comes before an id
        filters["resource"] = f'node:"{name}"' if is_name else f"node:{name}"
    return Selection(filters).entries(Entry.objects.all())


def _brief(entry: Entry) -> dict[str, Any]:
    names = names_in(entry)
    return {
        "id": entry.pk,
        "time": audit_listing.local_time(entry),
        "who": entry.actor_name or entry.caller_ip,
        "action": entry.action or entry.tool,
        "outcome": entry.shown_outcome,
        "ms": entry.duration_ms,
        "resources": [audit_listing.named(label, names) for label in entry.resources.split()[:3]],
        "arguments": audit_listing.gist(entry)[:100],
    }
