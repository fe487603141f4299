from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.template.defaultfilters import filesizeformat
from unfold.admin import TabularInline
from unfold.widgets import UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.core.actor import Actor
from stardust_mcp.jobs.runner import MAX_BATCH
from stardust_mcp.releases import installs, previews, versions
from stardust_mcp.releases.admin.components import RECENT, recent_jobs, state_badge, submit
from stardust_mcp.releases.models import DeploySet, Install, Job, Version
from stardust_mcp.releases.resource_types import with_summary

_COMMAND_FIELDS = ("build_command", "start_command", "stop_command", "status_command", "health_check", "remark")


class DeploySetForm(forms.ModelForm[DeploySet]):
    class Meta:
        widgets = {
            "repository": UnfoldAdminTextInputWidget,
            **{name: UnfoldAdminTextareaWidget(attrs={"rows": 2}) for name in _COMMAND_FIELDS},
        }


class RolloutForm(forms.Form):
    version = forms.ModelChoiceField[Version](None, empty_label=None)
    batch_size = forms.IntegerField(
        initial=1, min_value=1, max_value=MAX_BATCH, help_text="Nodes at once, after the canary."
    )

    def __init__(self, deploy: DeploySet, *args: Any) -> None:
        super().__init__(*args)
        choice: Any = self.fields["version"]
        choice.queryset = deploy.versions.filter(enable=True).order_by("-pk")
        choice.label_from_instance = lambda version: f"{version}: {version.commit_log[:80] or 'uploaded'}"


class UploadForm(forms.Form):
    archive = forms.FileField(help_text="A tar, tar.gz or zip file. Its top level becomes the release folder.")
    version = forms.CharField(required=False, max_length=64, help_text="Empty: the next number.")


class TargetInline(TabularInline):
    model = Install
    fields = ("node", "port", "directory", "enable")
    extra = 0
    hide_title = True


def _has_targets(deploy: DeploySet) -> bool:
    return deploy.installs.exists()


@admin.register(DeploySet)
class DeploySetAdmin(ui.ModelAdmin):
    icon, position = "rocket_launch", 10
    form = DeploySetForm
    inlines = [TargetInline]
    change_form_template = "releases/deploy.html"
    list_display = ("name", "app", "runner", "version", "healthy", "enable")
    list_filter = ("app__project", "runner", "enable")
    search_fields = ("name", "app__name", "shown_repository")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        repository = "repository" if self.permits(request, "change" if obj else "add") else "shown_repository"
        build = (repository, "branch"), ("build_node", "output_path"), "build_command", "build_timeout"
        run = ("runner", "directory"), "start_command", ("stop_command", "status_command"), ("unit", "container")
        serve = ("port", "service"), "health_check", ("health_timeout", "config_scope")
        return (
            (None, {"fields": (("name", "app"), ("category", "enable"), "remark")}),
            ("Build", {"fields": build}),
            ("Run", {"fields": (*run, *serve)}),
        )

    def get_queryset(self, request: HttpRequest) -> QuerySet[DeploySet]:
        healthy = Count("installs", filter=Q(installs__state=Install.State.HEALTHY))
        return with_summary(DeploySet.objects.all()).annotate(healthy_count=healthy).order_by("name")

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if deploy := kwargs.get("obj"):
            context |= self._overview(deploy)
        return super().render_change_form(request, context, *args, **kwargs)

    def version(self, deploy: DeploySet) -> str:
        return vars(deploy)["last_version"] or "-"

    @admin.display(description="healthy targets")
    def healthy(self, deploy: DeploySet) -> str:
        healthy, total = vars(deploy)["healthy_count"], vars(deploy)["node_count"]
        return ui.badge(f"{healthy} of {total}", "success" if healthy == total else "warning") if total else "-"

    @ui.button("Build", when=lambda deploy: deploy.repository)
    def build(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, previews.build(deploy))

    @ui.page("Roll out", permission="change", on_row=True, when=lambda deploy: deploy.versions.exists())
    def roll_out(self, request: HttpRequest, deploy: DeploySet) -> Outcome:
        form = RolloutForm(deploy, request.POST or None)

        def done() -> Outcome:
            chosen = form.cleaned_data
            return submit(request, previews.rollout(deploy, chosen["version"].name, chosen["batch_size"]))

        intro = "The first target is the canary. If any is not healthy, all that were changed return to what they ran."
        return self.form_page(request, form, done, f"Roll out {deploy}", deploy, submit="Roll out", intro=intro)

    @ui.button(
        "Roll back",
        when=lambda deploy: deploy.installs.exclude(previous_version=None).exists(),
        confirm="Return each target to its previous version?",
    )
    def roll_back(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, previews.rollback(deploy))

    @ui.page("Upload", permission="change", on_row=True)
    def upload(self, request: HttpRequest, deploy: DeploySet) -> Outcome:
        form = UploadForm(request.POST or None, request.FILES or None)

        def done() -> Outcome:
            given = form.cleaned_data
            version = versions.upload(Actor.of_request(request), deploy, given["archive"].file, name=given["version"])
            return f"Stored version {version}. It is not installed yet."

        return self.form_page(request, form, done, f"Upload a version of {deploy}", deploy, submit="Upload")

    @ui.button("Start", when=_has_targets)
    def start(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, previews.control(Job.Kind.START, deploy.app, deploy=deploy))

    @ui.button("Restart", when=_has_targets, confirm="Restart it on every target, one at a time?")
    def restart(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, previews.control(Job.Kind.RESTART, deploy.app, deploy=deploy))

    @ui.button("Stop", when=_has_targets, confirm="Stop it on every target?", danger=True)
    def stop(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, previews.control(Job.Kind.STOP, deploy.app, deploy=deploy))

    @ui.page(on_row=True)
    def overview(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return self.render(request, "releases/overview.html", "", deploy, **self._overview(deploy))

    def _overview(self, deploy: DeploySet) -> dict[str, Any]:
        targets = [
            (
                ui.link(each.node),
                state_badge(each),
                each.version,
                each.previous_version,
                each.config_version or None,
                ui.ago(each.checked_at),
                each.detail,
            )
            for each in installs.loaded().filter(deploy=deploy)
        ]
        stored = [
            (
                ui.link(each),
                ui.code(each.commit_log or "uploaded", 40),
                filesizeformat(each.size),
                ui.ago(each.create_time),
            )
            for each in deploy.versions.order_by("-pk")[:RECENT]
        ]
        return {
            "overview_url": self.url("overview", deploy.pk),
            "targets": ui.table(
                ["Node", "State", "Version", "Previous", "Config", "Checked", ""], targets, "Add one below."
            ),
            "versions": ui.table(["Version", "Commit", "Size", "Created"], stored, "Build or upload one."),
            "jobs": recent_jobs(deploy.jobs.all()),
        }
