from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.db.models import Prefetch, QuerySet

from stardust_mcp.access import members, tokens
from stardust_mcp.access.models import Grant, Token, ToolSet, granted_model
from stardust_mcp.access.scope import ALL, APPROVAL_LEVELS, GrantType, Level
from stardust_mcp.console import effective_access
from stardust_mcp.core import cli
from stardust_mcp.core.times import iso

COLUMNS = ("name", "prefix", "state", "grants", "expire_time", "last_time", "call_count")


class Command(cli.Command):
    help = "Issue and manage the tokens with which agents call /mcp."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self._add_issue_arguments(self.subcommand(parser, "issue", self.issue))
        self.subcommand(parser, "list", self.list_all, listing=True)
        self.subcommand(parser, "show", self.show, listing=True).add_argument("name", metavar="NAME")
        for handler in (self.disable, self.enable, self.reset):
            self.subcommand(parser, handler.__name__, handler).add_argument("name", metavar="NAME")

    def _add_issue_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("name", metavar="NAME")
        for kind in GrantType.values:
            add(
                f"--{kind}", action="append", default=[], metavar=kind[0].upper(), help=f"grant this {kind}; repeatable"
            )
        add("--all", action="store_true", dest="everything", help="grant all projects, nodes and apps, future ones too")
        add("--level", type=str.lower, choices=Level.labels, default="read", help="of the grants (default: read)")
        lifetime = cli.argument_type(tokens.parse_lifetime)
        add("--expires", type=lifetime, metavar="DURATION", help="such as 30m, 24h or 7d (default: never)")
        add("--tools", type=str.lower, choices=ToolSet.values, default=ToolSet.COMPACT.value, help="default: compact")
        add("--actions", default="*", metavar="LIST", help="only these modules and actions, between commas")
        approvals = [label for _, label in APPROVAL_LEVELS]
        add("--approval", type=str.lower, choices=approvals, help="a person must approve calls from this level upward")
        add("--owner", metavar="USER", help="the token never has more rights than this person's roles give")
        add("--rate", type=int, metavar="N", help="calls a minute; 0: no limit (default: the server's limit)")

    def issue(
        self, name: str, everything: bool, level: str, expires: timedelta | None, approval: str | None, **options: Any
    ) -> None:
        """Issue a token, and print its secret alone on stdout."""
        token = Token(
            name=name.strip(),
            owner=None if options["owner"] is None else members.user_named(options["owner"]),
            expire_time=tokens.end_of(expires),
            approval=Level[approval.upper()] if approval else None,
            **{field: options[field] for field in ("tools", "actions", "rate")},
        )
        named = [(kind, granted_model(kind).by_name(each).pk) for kind in GrantType.values for each in options[kind]]
        targets = [(kind, ALL) for kind in GrantType.values] if everything else dict.fromkeys(named)
        grants = [Grant(resource_type=kind, resource_id=pk, level=Level[level.upper()]) for kind, pk in targets]
        self._hand_over(token, tokens.issue(token, grants))

    def list_all(self, as_json: bool, **_: Any) -> None:
        """List the tokens."""
        rows = [_describe(token) for token in _with_grants().order_by("pk")]
        self.print_rows(rows if as_json else [_flat(row) for row in rows], as_json, COLUMNS)

    def show(self, name: str, as_json: bool, **_: Any) -> None:
        """Show one token, with the actions that it can call."""
        token = _with_grants().get(pk=Token.by_name(name).pk)
        fields = _describe(token) | {"callable_actions": effective_access.callable_actions(token)}
        self.print_fields(fields if as_json else _flat(fields), as_json)

    def disable(self, name: str, **_: Any) -> None:
        """Refuse the token from its next call on."""
        self._switch(Token.by_name(name), enable=False)

    def enable(self, name: str, **_: Any) -> None:
        """Accept a disabled token again."""
        self._switch(Token.by_name(name), enable=True)

    def reset(self, name: str, **_: Any) -> None:
        """Replace the secret, keep the grants, and print the new secret alone on stdout."""
        token = Token.by_name(name)
        self._hand_over(token, tokens.reset(token))

    def _switch(self, token: Token, enable: bool) -> None:
        tokens.set_enabled(token, enable)
        self.say(f"{token} is {token.state}.")

    def _hand_over(self, token: Token, secret: str) -> None:
        self.stdout.write(secret)
        self.say(
            f"{token} is {token.state}; expires: {iso(token.expire_time) or 'never'}. The secret is shown only now."
        )
        for warning in effective_access.warnings(token):
            self.say(f"warning: {warning}")


def _with_grants() -> QuerySet[Token]:
    return Token.objects.select_related("usage", "owner").prefetch_related(
        Prefetch("grants", effective_access.named_grants())
    )


def _describe(token: Token) -> dict[str, Any]:
    return {
        "id": token.pk,
        "name": token.name,
        "prefix": token.prefix,
        "owner": token.owner and token.owner.username,
        "state": token.state,
        "enable": token.enable,
        "grants": [
            {
                "type": grant.resource_type,
                "id": grant.resource_id,
                "target": effective_access.target_of(grant),
                "level": grant.get_level_display(),
                "enable": grant.enable,
            }
            for grant in token.grants.all()
        ],
        "tools": token.tools,
        "actions": token.actions,
        "approval": token.get_approval_display(),
        "rate": token.rate,
        "networks": token.networks,
        "remark": token.remark,
        "create_time": iso(token.create_time),
        "expire_time": iso(token.expire_time),
        "last_time": iso(token.usage.last_time),
        "last_ip": token.usage.last_ip,
        "last_client": token.usage.last_client,
        "call_count": token.usage.call_count,
    }


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    grants = [
        f"{each['level']} on {each['target']}{'' if each['enable'] else ' (disabled)'}" for each in fields["grants"]
    ]
    return fields | {"grants": grants}
