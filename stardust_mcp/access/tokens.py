"""Issuing and managing tokens."""

from collections.abc import Iterable

from django.db import transaction

from stardust_mcp.access.models import Grant, Token


@transaction.atomic
def issue(token: Token, grants: Iterable[Grant]) -> str:
    """Saves a new token with its grants, and returns the secret, which nothing stores."""
    secret = token.new_secret()
    token.full_clean()
    token.save()
    for grant in grants:
        grant.token = token
        grant.full_clean()
        grant.save()
    return secret


@transaction.atomic
def reset(token: Token) -> str:
    secret = token.new_secret()
    token.save(update_fields=["digest", "prefix"])
    return secret


@transaction.atomic
def set_enabled(token: Token, enable: bool) -> None:
    token.enable = enable
    token.save(update_fields=["enable"])
