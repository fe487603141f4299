"""Changing an app's config. Writers take turns, and each builds on what the one before it left."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction

from stardust_mcp.access.context import AuthContext
from stardust_mcp.catalog.models import App
from stardust_mcp.configs import previews, published, redaction, rules
from stardust_mcp.configs.entries import Change
from stardust_mcp.configs.models import Draft
from stardust_mcp.configs.previews import ConfigPreview, Edit
from stardust_mcp.core.actor import Actor


@dataclass(frozen=True)
class Written:
    version: int  # the latest, which is a new one only if `published` has changes
    published: list[Change]
    staged: list[Change]


@transaction.atomic
def write(auth: AuthContext, app: App, edits: Sequence[Edit], *, publish: bool = False, seen: str = "") -> Written:
    app = _locked(app)
    return _carry_out(auth.actor, app, previews.preview_write(auth, app, edits, publish=publish, seen=seen))


@transaction.atomic
def roll_back(auth: AuthContext, app: App, number: int) -> Written:
    app = _locked(app)
    return _carry_out(auth.actor, app, previews.preview_rollback(auth, app, number))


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


def _carry_out(actor: Actor, app: App, preview: ConfigPreview) -> Written:
    changes, staged = preview.publishes, preview.leaves_staged
    if changes:
        app.config_versions.create(
            number=preview.base.number + 1,
            entries_json=preview.published.as_json(),
            summary=published.summary(changes),
            restored_from=preview.restored_from,
            staged_by=preview.staged_by if preview.restored_from is None else [],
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
    return Written(preview.base.number + bool(changes), changes, staged)
