"""Changing an app's config. Writers take turns, and each builds on what the one before it left."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction

from stardust_mcp.access.context import AuthContext
from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change as RecordedChange
from stardust_mcp.changes.recording import ChangeDraft, record
from stardust_mcp.configs import previews, published, redaction, rules
from stardust_mcp.configs.entries import Change
from stardust_mcp.configs.models import Draft
from stardust_mcp.configs.previews import ConfigPreview, Edit


@dataclass(frozen=True)
class Written:
    version: int  # the latest, which is a new one only if `published` has changes
    published: list[Change]
    staged: list[Change]
    change_id: int | None = None  # of the publish


@transaction.atomic
def write(auth: AuthContext, app: App, edits: Sequence[Edit], *, publish: bool = False, seen: str = "") -> Written:
    app = _locked(app)
    return _carry_out(auth, app, previews.preview_write(auth, app, edits, publish=publish, seen=seen))


@transaction.atomic
def roll_back(auth: AuthContext, app: App, number: int) -> Written:
    app = _locked(app)
    return _carry_out(auth, app, previews.preview_rollback(auth, app, number))


@transaction.atomic
def revert(auth: AuthContext, app: App, number: int, change_id: int | None) -> Written:
    """Publishes what was there before version `number`. `change_id` is the record of that, which exists already."""
    app = _locked(app)
    published.require_current(app, number)
    return _carry_out(auth, app, previews.preview_rollback(auth, app, number - 1), change_id)


@transaction.atomic
def discard(auth: AuthContext, app: App, seen: str = "") -> list[Change]:
    app = _locked(app)
    version = published.latest(app)
    published.require_unchanged(version, published.draft_on(version), seen)
    staged = published.staged_on(version)
    rules.check_writable(auth, app, staged)
    Draft.objects.filter(app=app).delete()
    return staged


def _locked(app: App) -> App:
    return App.objects.select_for_update(no_key=True).get(pk=app.pk)


def _carry_out(auth: AuthContext, app: App, preview: ConfigPreview, change_id: int | None = None) -> Written:
    actor, changes, staged = auth.actor, preview.publishes, preview.leaves_staged
    if changes:
        change_id = change_id or _record(auth, app, preview)
        app.config_versions.create(
            number=preview.base.number + 1,
            entries_json=preview.published.as_json(),
            summary=published.summary(changes),
            restored_from=preview.restored_from,
            staged_by=preview.staged_by if preview.restored_from is None else [],
            change_id=change_id,
            actor_kind=actor.kind,
            actor_name=actor.name,
        )
    if staged:
        Draft(app=app, entries_json=preview.draft.as_json(), staged_by=preview.staged_by).save()
    else:
        Draft.objects.filter(app=app).delete()
    for entry in preview.unmarked:
        redaction.forget(app, entry)
    redaction.remember(app, [*preview.published.entries, *preview.draft.entries])
    return Written(preview.base.number + bool(changes), changes, staged, change_id)


def _record(auth: AuthContext, app: App, preview: ConfigPreview) -> int:
    summary = f"Config version {preview.base.number + 1} of {app}: {published.summary(preview.publishes)}"
    return record(auth, ChangeDraft(RecordedChange(kind="config", summary=summary, app=app, reverter="config"))).pk
