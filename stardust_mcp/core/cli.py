"""The base of our commands: results on stdout, all else on stderr, and a failure as one line."""

import fcntl
import json
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from stardust_mcp.core import key_history, key_users
from stardust_mcp.core.actor import Actor, acting_as
from stardust_mcp.core.secret_values import last_masker
from stardust_mcp.core.text import storable, visible
from stardust_mcp.core.wakeups import triggers
from stardust_mcp.protocol.failures import Failure

T = TypeVar("T")
Handler = Callable[..., None]
_MIGRATION_LOCK = 0x5D_4D_43_50


class Command(BaseCommand):
    """Override `run`, or add subcommands with `self.subcommand`. Handlers take their options as keywords."""

    requires_system_checks: list[str] = []  # type: ignore[assignment, unused-ignore]
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }
    migrates = True
    announces_key = True

    @property
    def actor(self) -> Actor:
        return Actor.of_command_line()

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        self._subcommands: Any = None
        return super().create_parser(prog_name, subcommand, **kwargs)

    def subcommand(
        self, parser: ArgumentParser, name: str, handler: Handler, *, listing: bool = False
    ) -> ArgumentParser:
        """The handler's docstring is the subcommand's help."""
        self._subcommands = self._subcommands or parser.add_subparsers(required=True, metavar="SUBCOMMAND")
        child: ArgumentParser = self._subcommands.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        child.set_defaults(handler=handler)
        if listing:
            child.add_argument("--json", action="store_true", dest="as_json", help="print JSON instead of a table")
        return child

    def run(self, *args: Any, **kwargs: Any) -> None:
        kwargs["handler"](**kwargs)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            _refuse_broken_text(options)
            with key_users.announced() if self.announces_key else nullcontext():
                if self.migrates:
                    migrate_if_needed()
                    key_history.refuse_retired_key()
                with acting_as(lambda: self.actor):
                    self.run(**options)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as `head`, has enough
        except (Failure, ValidationError, DatabaseError, OSError, ImproperlyConfigured) as error:
            self.say(f"error: {last_masker().text(' '.join(explain(error).split()))}")
            raise SystemExit(1) from None

    def say(self, message: str) -> None:
        self.stderr.write(visible(message), style_func=str)

    def print_json(self, value: object) -> None:
        self.stdout.write(json.dumps(value, indent=2))

    def print_rows(self, rows: Sequence[Mapping[str, Any]], as_json: bool, columns: Sequence[str] = ()) -> None:
        if as_json:
            self.print_json(rows)
        elif not rows:
            self.say("Nothing to list.")
        else:
            columns = columns or list(rows[0])
            table = [[column.upper() for column in columns], *([_cell(row[name]) for name in columns] for row in rows)]
            widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
            for line in table:
                self.stdout.write("  ".join(map(str.ljust, line, widths)).rstrip())

    def print_fields(self, fields: Mapping[str, Any], as_json: bool) -> None:
        if as_json:
            self.print_json(fields)
            return
        for name, value in fields.items():
            self.stdout.write(f"{name.ljust(max(map(len, fields)))}  {_cell(value)}")


def _refuse_broken_text(options: Mapping[str, Any]) -> None:
    for value in options.values():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and storable(text) != text:
                raise ValidationError(f"The argument {storable(text)!r} is not UTF-8 text.")


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return visible(text).replace("\n", "\\n") or "-"


def explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        by_field = error.message_dict if hasattr(error, "error_dict") else {"__all__": error.messages}
        return " ".join(
            ("" if field == "__all__" else f"{field}: ") + " ".join(messages) for field, messages in by_field.items()
        )
    return f"the database failed: {error}" if isinstance(error, DatabaseError) else str(error)


def argument_type(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Lets argparse show the message of the parser's ValueError."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return convert


def migrate_if_needed() -> None:
    """One process at a time: on this machine by a file lock, across machines by PostgreSQL's own."""
    with (settings.STARDUST_HOME / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        executor = MigrationExecutor(connection)
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            triggers.install()  # `migrate` may have been killed after its last migration
            return
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
            call_command("migrate", verbosity=0, skip_checks=True)
            if connection.vendor == "postgresql":
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
