"""Issuing and managing tokens."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.access.models import Grant, Token, token_state
from stardust_mcp.core.times import parse_duration

STATES = ("active", "expired", "disabled")


def in_state(rows: QuerySet[Token], state: str) -> QuerySet[Token]:
    facts = rows.values_list("pk", "enable", "expire_time", "owner__is_active")
    return rows.filter(
        pk__in=[
            pk for pk, enable, expires, active in facts if token_state(enable, expires, active is not False) == state
        ]
    )


def parse_lifetime(text: str) -> timedelta | None:
    return None if text.strip().lower() == "never" else parse_duration(text)


def end_of(lifetime: timedelta | None) -> datetime | None:
    """In whole seconds, as the admin's form holds it, so that saving that form does not move it."""
    return None if lifetime is None else timezone.now().replace(microsecond=0) + lifetime


@transaction.atomic
def issue(token: Token, grants: Iterable[Grant]) -> str:
    """Saves a new token with its grants, and returns the secret, which nothing stores."""
    secret = token.new_secret()
    token.full_clean()
    token.first_grants = grants = list(grants)
    token.save()
    add_grants(token, grants)
    return secret


@transaction.atomic
def add_grants(token: Token, grants: Iterable[Grant]) -> None:
    """One that the token has already is enabled, and not added again."""
    Token.objects.select_for_update(no_key=True).get(pk=token.pk)  # callers take turns
    for new in grants:
        equal = Grant.objects.filter(
            token=token, resource_type=new.resource_type, resource_id=new.resource_id, level=new.level
        )
        grant = equal.order_by("enable").last() or new
        grant.token, grant.enable = token, grant.enable or new.enable
        grant.full_clean()
        grant.save()


@transaction.atomic
def reset(token: Token) -> str:
    secret = token.new_secret()
    token.save(update_fields=["digest", "prefix"])
    return secret


@transaction.atomic
def set_enabled(token: Token, enable: bool) -> None:
    token.enable = enable
    token.save(update_fields=["enable"])
