import shlex
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from unfold.widgets import UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.admin_ui.theme import apply_theme
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import public_url
from stardust_mcp.core.masking import MASK
from stardust_mcp.jobs.runner import MAX_BATCH
from stardust_mcp.releases import installs, removal, upload_secrets, versions
from stardust_mcp.releases.admin.components import RECENT, recent_jobs, state_badge, submit
from stardust_mcp.releases.admin.verification import VerifyField
from stardust_mcp.releases.models import DeploySet, Install, Version
from stardust_mcp.releases.models.deploys import COMMAND_FIELDS
from stardust_mcp.releases.resource_types import with_summary


class DeploySetForm(forms.ModelForm[DeploySet]):
    verify = VerifyField()

    class Meta:
        widgets = {
            "repository": UnfoldAdminTextInputWidget,
            **{name: UnfoldAdminTextareaWidget(attrs={"rows": 2}) for name in (*COMMAND_FIELDS, "remark")},
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial = {**self.initial, "repository": self.instance.shown_repository}
        for name in {"drain_seconds", "restart"} & self.fields.keys():
            self.fields[name].required = False  # left empty, they keep their value

    def clean_drain_seconds(self) -> int:
        typed = self.cleaned_data["drain_seconds"]
        return int(self.instance.drain_seconds if typed is None else typed)

    def clean_restart(self) -> str:
        return str(self.cleaned_data["restart"] or self.instance.restart)

    def clean_repository(self) -> str:
        if (typed := self.cleaned_data["repository"]) == self.instance.shown_repository:
            return self.instance.repository
        if MASK in typed:  # the stored token is never sent to another address
            raise forms.ValidationError(f"Give the whole URL, with its token in place of {MASK}.")
        return str(typed)

    def typed_secrets(self) -> list[str]:
        typed = DeploySet(repository=self.data.get("repository", "").strip())
        return ["repository"] if "repository" in self.fields and set(typed.credentials) - {MASK} else []


class RolloutForm(forms.Form):
    version = forms.ModelChoiceField[Version](None, empty_label=None)
    batch_size = forms.IntegerField(
        initial=1, min_value=1, max_value=MAX_BATCH, help_text="Nodes at once, after the canary."
    )

    def __init__(self, deploy: DeploySet, *args: Any) -> None:
        super().__init__(*args)
        choice: Any = self.fields["version"]
        choice.queryset = deploy.versions.filter(enable=True).order_by("-pk")
        choice.label_from_instance = lambda version: f"{_marked(version)}: {version.commit_log[:80] or 'uploaded'}"
        choice.initial = choice.queryset.filter(rejected="").first()
        if choice.initial is None:
            choice.empty_label = "Choose one"


def _marked(version: Version) -> str:
    return f"{version} (rejected)" if version.rejected else str(version)


class RefForm(forms.Form):
    ref = forms.CharField(help_text="A commit of the set's branch, or a tag or branch among its allowed refs.")


class UploadForm(forms.Form):
    archive = forms.FileField(help_text="A tar, tar.gz or zip file. Its top level becomes the release folder.")
    version = forms.CharField(required=False, max_length=64, help_text="Empty: the next number.")


class TargetFormSet(ui.Inline.formset):  # type: ignore[valid-type,misc]
    def clean(self) -> None:
        super().clean()
        if refusals := removal.refusals(self.removed):
            raise ValidationError(refusals)

    @property
    def removed(self) -> QuerySet[Install]:
        """As they are stored, and locked, so that no job starts one meanwhile."""
        ids = [form.instance.pk for form in self.initial_forms if self._should_delete_form(form)]
        return Install.objects.filter(pk__in=ids).select_for_update()

    def save_existing(self, form: forms.ModelForm[Install], obj: Install, commit: bool = True) -> Install:
        """The other columns are the worker's, which may have written them since they were read."""
        obj.save(update_fields=[name for name in form.changed_data if name in TargetInline.fields])
        return obj


class TargetInline(ui.Inline):
    model = Install
    formset = TargetFormSet
    fields = ("node", "port", "alternate_port", "directory", "enable")


def _remarks(target: Install) -> str:
    edits = ", ".join(target.pending_changes)
    return f"{target.detail} Its next start changes: {edits}.".strip() if edits else target.detail


def _targets_of(deploys: Any) -> QuerySet[Install]:
    return installs.loaded().filter(deploy__in=[deploy.pk for deploy in deploys])


def _has_targets(deploy: DeploySet) -> bool:
    return deploy.installs.exists()


@admin.register(DeploySet)
class DeploySetAdmin(ui.ModelAdmin):
    icon, position = "rocket_launch", 10
    member_levels = ui.MANAGED_BY_ADMINS
    form = DeploySetForm
    inlines = [TargetInline]
    change_form_template = "releases/deploy.html"
    delete_confirmation_template = "releases/delete_deploy.html"
    list_display = ("name", "app", "runner", "version", "healthy", "enable")
    list_filter = ("app__project", "runner", "enable")
    search_fields = ("name", "app__name", "shown_repository")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        repository = "repository" if self.permits(request, "change" if obj else "add", obj) else "shown_repository"
        build = (repository, "branch"), "allowed_refs", ("build_node", "output_path"), "build_command", "build_timeout"
        run = ("runner", "directory"), "start_command", ("stop_command", "status_command"), ("unit", "container")
        serve = ("port", "service"), "health_check", ("health_timeout", "config_scope")
        rollout = "release_command", ("alternate_port", "drain_seconds"), ("drain_command", "resume_command")
        return (
            (None, {"fields": (("name", "app"), ("category", "enable"), "remark")}),
            ("Build", {"fields": build}),
            ("Run", {"fields": (*run, *serve, ("shared_paths", "restart"))}),
            ("Rollouts", {"fields": rollout}),
            ("Verify", {"fields": ("verify",)}),
        )

    def get_queryset(self, request: HttpRequest) -> QuerySet[DeploySet]:
        healthy = Count("installs", filter=Q(installs__state=Install.State.HEALTHY))
        return with_summary(super().get_queryset(request)).annotate(healthy_count=healthy).order_by("name")

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if deploy := kwargs.get("obj"):
            context |= self._overview(deploy)
        return super().render_change_form(request, context, *args, **kwargs)

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        for warning in removal.left_running(formset.removed):
            messages.warning(request, warning)
        super().save_formset(request, form, formset, change)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        listed, counts, lacking, protected = super().get_deleted_objects(objs, request)
        return listed, counts, lacking, [*protected, *removal.refusals(_targets_of(objs))]

    def render_delete_form(self, request: HttpRequest, context: dict[str, Any]) -> Any:
        deploy = context["object"]
        targets = _targets_of([deploy])
        stop = [control for control in self.controls(request, deploy) if control["view"].name == "stop"]
        own = {"refusals": removal.refusals(targets), "left_running": removal.left_running(targets), "controls": stop}
        return super().render_delete_form(request, context | own)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for warning in removal.left_running(_targets_of(queryset)):
            messages.warning(request, warning)
        return super().log_deletions(request, queryset)

    def version(self, deploy: DeploySet) -> str:
        return vars(deploy)["last_version"] or "-"

    @admin.display(description="healthy targets")
    def healthy(self, deploy: DeploySet) -> str:
        healthy, total = vars(deploy)["healthy_count"], vars(deploy)["node_count"]
        return ui.badge(f"{healthy} of {total}", "success" if healthy == total else "warning") if total else "-"

    @ui.button(
        "Build", action="deploy_compile", when=lambda deploy: deploy.repository, confirm="Build it on its build node?"
    )
    def build(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, "deploy_compile", deploy_id=deploy.pk)

    @ui.page("Build a ref", action="deploy_compile", on_row=True, when=lambda deploy: deploy.repository)
    def build_ref(self, request: HttpRequest, deploy: DeploySet) -> Outcome:
        form = RefForm(request.POST or None)

        def done() -> Outcome:
            return submit(request, "deploy_compile", deploy_id=deploy.pk, ref=form.cleaned_data["ref"])

        return self.form_page(request, form, done, f"Build {deploy}", deploy, submit="Build")

    @ui.page("Roll out", action="deploy_rollout", on_row=True, when=lambda deploy: deploy.versions.exists())
    def roll_out(self, request: HttpRequest, deploy: DeploySet) -> Outcome:
        form = RolloutForm(deploy, request.POST or None)

        intro = "The first target is the canary. If any is not healthy, all that were changed return to what they ran."
        title, template = f"Roll out {deploy}", "releases/roll_out.html"

        def done() -> Outcome:
            given = form.cleaned_data
            params = {"deploy_id": deploy.pk, "version": given["version"].name, "batch_size": given["batch_size"]}
            if "dry_run" not in request.POST:
                return submit(request, "deploy_rollout", **params)
            shown = {"intro": intro, "dry_run": ui.run_action(request, "deploy_rollout", params | {"dry_run": True})}
            return self.render(request, template, title, deploy, form=apply_theme(form), submit="Roll out", **shown)

        return self.form_page(request, form, done, title, deploy, submit="Roll out", template=template, intro=intro)

    @ui.button(
        "Roll back",
        action="deploy_rollback",
        when=lambda deploy: deploy.installs.exclude(previous_version=None).exists(),
        confirm="Return each target to its previous version?",
    )
    def roll_back(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, "deploy_rollback", deploy_id=deploy.pk)

    @ui.page("Upload", permission="change", on_row=True)
    def upload(self, request: HttpRequest, deploy: DeploySet) -> Outcome:
        form = UploadForm(request.POST or None, request.FILES or None)

        def done() -> Outcome:
            given = form.cleaned_data
            version = versions.upload(Actor.of_request(request), deploy, given["archive"].file, name=given["version"])
            return f"Stored version {version}. It is not installed yet."

        return self.form_page(request, form, done, f"Upload a version of {deploy}", deploy, submit="Upload")

    @ui.button("New upload secret", confirm="Any earlier one stops working. Go on?")
    def new_upload_secret(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        secret = upload_secrets.issue(Actor.of_request(request), deploy)
        url = public_url(request) + reverse("version-upload", args=[deploy.name, "VERSION"])
        curl = f'curl --fail-with-body -T dist.tar.gz -H "Authorization: Bearer $UPLOAD_SECRET" {shlex.quote(url)}'
        return self.show_secret(request, secret, f"Upload secret of {deploy}", deploy, {"In CI": curl})

    @ui.button(
        "Revoke upload secret",
        when=lambda deploy: deploy.upload_secret_digest,
        confirm="CI can then upload no more. Go on?",
    )
    def revoke_upload_secret(self, request: HttpRequest, deploy: DeploySet) -> str:
        upload_secrets.revoke(Actor.of_request(request), deploy)
        return f"Revoked the upload secret of {deploy}."

    @ui.button("Start", action="app_start", when=_has_targets, confirm="Start it on every target?")
    def start(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, "app_start", app_id=deploy.app_id, deploy_id=deploy.pk)

    @ui.button("Restart", action="app_restart", when=_has_targets, confirm="Restart it on every target, one at a time?")
    def restart(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, "app_restart", app_id=deploy.app_id, deploy_id=deploy.pk)

    @ui.button("Stop", action="app_stop", when=_has_targets, confirm="Stop it on every target?", danger=True)
    def stop(self, request: HttpRequest, deploy: DeploySet) -> HttpResponseBase:
        return submit(request, "app_stop", app_id=deploy.app_id, deploy_id=deploy.pk)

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
                _remarks(each),
            )
            for each in installs.loaded().filter(deploy=deploy)
        ]
        stored = [
            (
                ui.link(each),
                ui.code(each.commit_log or "uploaded", 40),
                filesizeformat(each.size),
                ui.ago(each.create_time),
                ui.badge("rejected", "danger") if each.rejected else "",
            )
            for each in deploy.versions.order_by("-pk")[:RECENT]
        ]
        return {
            "overview_url": self.url("overview", deploy.pk),
            "targets": ui.table(
                ["Node", "State", "Version", "Previous", "Config", "Checked", ""], targets, "Add one below."
            ),
            "versions": ui.table(["Version", "Commit", "Size", "Created", ""], stored, "Build or upload one."),
            "jobs": recent_jobs(deploy.jobs.all()),
        }
