"""Changing an app's config. Writers take turns, and each plans on what the one before it left."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction

from stardust_mcp.access.mandate import Mandate
from stardust_mcp.audit.changes import record_change
from stardust_mcp.catalog.models import App
from stardust_mcp.configs import hiding, plans, published, rules
from stardust_mcp.configs.entries import Change
from stardust_mcp.configs.models import Draft
from stardust_mcp.configs.plans import Edit, Plan
from stardust_mcp.core.actor import Actor, ActorKind

MAX_SUMMARY = 10  # keys


@dataclass(frozen=True)
class Written:
    version: int  # the latest, which is a new one only if `published` has changes
    published: list[Change]
    staged: list[Change]


@transaction.atomic
def write(mandate: Mandate, app: App, edits: Sequence[Edit], *, publish: bool = False) -> Written:
    app = _locked(app)
    written = _carry_out(mandate.actor, app, plans.plan_write(mandate, app, edits, publish=publish))
    details = {"keys": [edit.key for edit in edits], "version": written.version}
    _record(mandate.actor, app, "config_publish" if publish else "config_stage", details)
    return written


@transaction.atomic
def roll_back(mandate: Mandate, app: App, number: int) -> Written:
    app = _locked(app)
    written = _carry_out(mandate.actor, app, plans.plan_rollback(mandate, app, number))
    _record(mandate.actor, app, "config_rollback", {"restored_from": number, "version": written.version})
    return written


@transaction.atomic
def discard(actor: Actor, app: App) -> None:
    rules.check_open(_locked(app))
    staged = published.staged_on(published.latest(app))
    Draft.objects.filter(app=app).delete()
    _record(actor, app, "config_discard", {"changes": list(map(str, staged))})


def _locked(app: App) -> App:
    return App.objects.select_for_update(no_key=True).get(pk=app.pk)


def _carry_out(actor: Actor, app: App, plan: Plan) -> Written:
    changes, staged = plan.publishes, plan.leaves_staged
    if changes:
        app.config_versions.create(
            number=plan.base.number + 1,
            entries_json=plan.published.as_json(),
            summary=_summary(changes),
            restored_from=plan.restored_from,
            staged_by=[] if plan.restored_from else plan.staged_by,
            actor_kind=actor.kind,
            actor_name=actor.name,
        )
    if staged:
        Draft(app=app, entries_json=plan.draft.as_json(), staged_by=plan.staged_by).save()
    else:
        Draft.objects.filter(app=app).delete()
    for entry in plan.unmarked:
        hiding.forget(app, entry)
    hiding.remember(app, [*plan.published.entries, *plan.draft.entries])
    return Written(plan.base.number + bool(changes), changes, staged)


def _summary(changes: Sequence[Change]) -> str:
    more = len(changes) - MAX_SUMMARY
    return ", ".join(map(str, changes[:MAX_SUMMARY])) + (f" and {more} more" if more > 0 else "")


def _record(actor: Actor, app: App, action: str, details: dict[str, object]) -> None:
    if actor.kind != ActorKind.TOKEN:  # a token's call has its own entry
        record_change(actor, action, {"app": app.name} | details, [app.label])
