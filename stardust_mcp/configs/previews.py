"""What a write or a rollback would do. A preview checks everything and changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from stardust_mcp.access.context import AuthContext
from stardust_mcp.catalog.models import App
from stardust_mcp.configs import published, rules
from stardust_mcp.configs.entries import Change, Config, Entry
from stardust_mcp.configs.models import ConfigVersion
from stardust_mcp.configs.redaction import ConfigRedactor
from stardust_mcp.core.masking import is_sensitive_name
from stardust_mcp.protocol.failures import InvalidParams, NotFound


@dataclass(frozen=True, kw_only=True)
class Edit:
    """What is None keeps its value."""

    key: str
    scope: str = ""
    value: str | None = None
    secret: bool | None = None
    comment: str | None = None
    remove: bool = False


@dataclass(frozen=True, kw_only=True)
class ConfigPreview:
    base: ConfigVersion  # the latest so far
    published: Config
    draft: Config
    staged_by: list[str]
    unmarked: Sequence[Entry] = ()  # whose values need no hiding any more
    restored_from: int | None = None

    @property
    def publishes(self) -> list[Change]:
        return self.base.config.changes_to(self.published)

    @property
    def leaves_staged(self) -> list[Change]:
        return self.published.changes_to(self.draft)


def preview_write(
    auth: AuthContext, app: App, edits: Sequence[Edit], *, publish: bool, seen: str = ""
) -> ConfigPreview:
    """A publish takes along what others staged, so the publisher needs the right to all of it."""
    base = published.latest(app)
    draft = published.draft_on(base)
    published.require_unchanged(base, draft, seen)
    secret_keys = base.config.secret_keys | draft.config.secret_keys
    redactor = ConfigRedactor(app)
    changes = [_change(edit, draft.config, secret_keys, redactor) for edit in edits]
    edited = draft.config.with_changes(changes)
    publishes = base.config.changes_to(edited) if publish else []
    preview = ConfigPreview(
        base=base,
        published=edited if publish else base.config,
        draft=edited,
        staged_by=list(dict.fromkeys([*draft.staged_by, *([auth.actor.name] if edits else [])])),
        unmarked=[change.after for change in [*changes, *publishes] if change.after and change.unmarks],
    )
    # Against the published config too, or removing a secret and adding it again would unmark it.
    against_published = [replace(change, before=base.config.get(change.scope, change.key)) for change in changes]
    rules.check_writer(auth, app, [*changes, *against_published, *publishes])
    for edit, change in zip(edits, changes, strict=True):
        _check_mark(edit, change)
    rules.check_additions(app, changes)
    rules.check_growth(draft.config, edited)
    return preview


def preview_rollback(auth: AuthContext, app: App, number: int) -> ConfigPreview:
    """What is secret by now stays secret, and what is staged stays staged. Version 0 is the empty config."""
    base = published.latest(app)
    old = app.config_versions.filter(number=number).first() if number else ConfigVersion(app=app, number=0)
    if old is None:
        raise NotFound(f"The config of {app.name} has no version {number}. Its latest is {base.number}.")
    draft, redactor = published.draft_on(base), ConfigRedactor(app)

    def marked(entry: Entry) -> Entry:
        current = base.config.get(*entry.place)
        return replace(entry, secret=redactor.is_secret(entry) or bool(current and current.secret))

    restored = Config(map(marked, old.config.entries))
    preview = ConfigPreview(
        base=base,
        published=restored,
        draft=restored.with_changes(base.config.changes_to(draft.config)),
        staged_by=draft.staged_by,
        restored_from=number,
    )
    rules.check_writer(auth, app, preview.publishes)
    return preview


def _change(edit: Edit, draft: Config, secret_keys: set[str], redactor: ConfigRedactor) -> Change:
    scope, key = edit.scope.strip().lower(), edit.key
    rules.check_place(scope, key)
    if before := draft.get(scope, key):
        before = replace(before, secret=redactor.is_secret(before))
    if edit.remove:
        return Change(scope, key, before, None)
    if before is None and edit.value is None:
        raise InvalidParams(f"{key} is new{f' in the scope {scope}' if scope else ''}, so it needs a value.")
    old = before or Entry(scope, key, "", secret=key in secret_keys or is_sensitive_name(key))
    given: dict[str, Any] = {"value": edit.value, "secret": edit.secret, "comment": edit.comment}
    after = replace(old, **{name: value for name, value in given.items() if value is not None})
    rules.check_entry(after)
    return Change(scope, key, before, after)


def _check_mark(edit: Edit, change: Change) -> None:
    if edit.secret is False and is_sensitive_name(edit.key):
        raise InvalidParams(f"{edit.key} is secret by its name, and cannot be unmarked.")
    if change.unmarks and edit.value is None:
        raise InvalidParams(f"A secret is never shown, so unmarking {edit.key} needs a value to go with it.")
