from typing import Any

from django.contrib import admin
from django.db.models import Exists, Max, OuterRef
from django.http import HttpRequest

from stardust_mcp.access.scope import Level
from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.catalog.models import App
from stardust_mcp.configs import published
from stardust_mcp.configs.admin import components
from stardust_mcp.configs.admin.forms import EntryForm
from stardust_mcp.configs.models import Configuration, ConfigVersion, Draft
from stardust_mcp.configs.previews import Edit
from stardust_mcp.configs.redaction import ConfigRedactor
from stardust_mcp.protocol.failures import Failed


def _is_open(app: App) -> bool:
    return not app.config_read_only


def _has_staged(app: App) -> bool:
    return _is_open(app) and bool(vars(app)["has_draft"])


@admin.register(Configuration)
class ConfigurationAdmin(ui.ReadOnlyAdmin):
    icon, position = "tune", 15
    member_levels = ui.READ_BY_MEMBERS
    change_form_template = "configs/configuration.html"
    list_display = ("name", "project", "published_version", "staged", "changed")
    list_filter = ("project", "config_read_only")
    search_fields = ("name",)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return []

    def get_queryset(self, request: HttpRequest) -> Any:
        apps = super().get_queryset(request).select_related("project").order_by("name")
        return apps.annotate(
            latest=Max("config_versions__number"),
            latest_time=Max("config_versions__create_time"),
            has_draft=Exists(Draft.objects.filter(app=OuterRef("pk"))),
        )

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        app = kwargs["obj"]
        version, redactor = published.latest(app), ConfigRedactor(app)
        draft = published.draft_on(version)
        staged_places = {change.after.place for change in version.config.changes_to(draft.config) if change.after}
        context |= _staging(version, draft, redactor) | {
            "version": version,
            "entries": [
                {"entry": shown, "value": components.value_of(shown), "staged": shown.place in staged_places}
                for shown in map(redactor.show, draft.config.entries)
            ],
            "versions": components.version_table(app.config_versions.all(), 10),
            "may_edit": _is_open(app) and self.permits(request, "change", app, Level.OPERATE),
        }
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description="version", ordering="latest")
    def published_version(self, app: App) -> int | None:
        return int(vars(app)["latest"] or 0) or None

    @admin.display(description="state", ordering="has_draft")
    def staged(self, app: App) -> str:
        if app.config_read_only:
            return ui.badge("read-only")
        return ui.badge("staged" if vars(app)["has_draft"] else "published" if vars(app)["latest"] else "empty")

    @admin.display(description="last published", ordering="latest_time")
    def changed(self, app: App) -> str:
        return ui.ago(vars(app)["latest_time"])

    @ui.page("Add a key", action="config_set", on_row=True, when=_is_open)
    def entry(self, request: HttpRequest, app: App) -> Outcome:
        version, redactor = published.latest(app), ConfigRedactor(app)
        draft = published.draft_on(version)
        entry = draft.config.get(request.GET.get("scope", ""), request.GET.get("key", ""))
        if "key" in request.GET and entry is None:
            raise Failed("That key was removed meanwhile.")
        form = EntryForm(request.POST or None, entry, redactor)

        def save() -> str:
            edit = form.as_edit()
            if entry is None and draft.config.get(edit.scope.lower(), edit.key):
                raise Failed(f"{edit.key} exists already. Edit it from the list.")
            return _write(request, app, edit, publish=form.cleaned_data["publish"])

        title, staging = (
            f"Edit {entry.key} of {app}" if entry else f"Add a key to {app}",
            _staging(version, draft, redactor),
        )
        return self.form_page(request, form, save, title, app, template="configs/entry.html", **staging)

    @ui.button("", action="config_set")
    def remove(self, request: HttpRequest, app: App) -> str:
        edit = Edit(key=request.POST.get("key", ""), scope=request.POST.get("scope", ""), remove=True)
        return _write(request, app, edit, publish=False)

    @ui.button("Publish", action="config_set", when=_has_staged)
    def publish(self, request: HttpRequest, app: App) -> str:
        return _write(request, app, None, publish=True)

    @ui.button(
        "Discard staged changes",
        action="config_discard",
        when=_has_staged,
        confirm="Discard all staged changes?",
        danger=True,
    )
    def discard(self, request: HttpRequest, app: App) -> str:
        ui.run_action(request, "config_discard", _target(request, app))
        return "Discarded the staged changes."


def _staging(version: ConfigVersion, draft: Draft, redactor: ConfigRedactor) -> dict[str, Any]:
    """What a page shows as staged, and the fingerprint that binds its forms to that."""
    staged = version.config.changes_to(draft.config)
    return {
        "staged": staged and components.change_table(redactor, staged),
        "staged_by": draft.staged_by,
        "fingerprint": published.fingerprint_of(version, draft),
    }


def _target(request: HttpRequest, app: App) -> dict[str, Any]:
    seen = request.POST.get("fingerprint")
    return {"app_id": app.pk} | ({"fingerprint": seen} if seen else {})


def _write(request: HttpRequest, app: App, edit: Edit | None, *, publish: bool) -> str:
    params = _target(request, app) | {"configs": {}, "publish": publish}
    if edit:
        given = {name: value for name in ("value", "secret", "comment") if (value := getattr(edit, name)) is not None}
        params |= {"configs": {edit.key: None if edit.remove else given}, "scope": edit.scope}
    button = "config_publish" if publish else "config_stage"
    return components.wording(ui.run_action(request, "config_set", params, button=button))
