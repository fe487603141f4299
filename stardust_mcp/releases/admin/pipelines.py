from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.addresses import public_url
from stardust_mcp.releases import pushes
from stardust_mcp.releases.admin.components import recent_jobs, submit
from stardust_mcp.releases.models import Pipeline, Run
from stardust_mcp.releases.webhook_auth import SIGNING_TOKEN


class SigningTokenForm(forms.Form):
    signing_token = forms.RegexField(
        rf"^{SIGNING_TOKEN.pattern}$",
        strip=True,
        widget=forms.PasswordInput(attrs={"autocomplete": "off"}),
        help_text="From Generate signing token, on the webhook's page in GitLab. It replaces the pipeline's secret.",
        error_messages={"invalid": "Paste all of it: whsec_ and 44 more characters."},
    )


@admin.register(Pipeline)
class PipelineAdmin(ui.ModelAdmin):
    icon, position = "conversion_path", 30
    member_levels = ui.MANAGED_BY_ADMINS
    change_form_template = "releases/pipeline.html"
    list_display = ("name", "deploy", "follows", "auto_deploy", "webhook", "enable")
    list_filter = ("deploy", "enable")
    list_select_related = ("deploy",)
    search_fields = ("name", "deploy__name", "branch")
    ordering = ("name",)
    fields = (("name", "deploy"), ("branch", "build_node"), ("auto_deploy", "batch_size"), "enable", "remark")

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if pipeline := kwargs.get("obj"):
            runs = recent_jobs(Run.objects.filter(pipeline=pipeline))
            context |= {"runs": runs, "webhook_url": _webhook_url(request, pipeline)}
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description="branch")
    def follows(self, pipeline: Pipeline) -> str:
        return ui.code(pipeline.branch_in_use)

    @admin.display(boolean=True)
    def webhook(self, pipeline: Pipeline) -> bool:
        return bool(pipeline.secret)

    @ui.button("Run", action="pipeline_trigger", confirm="Run this pipeline now?")
    def run(self, request: HttpRequest, pipeline: Pipeline) -> HttpResponseBase:
        return submit(request, "pipeline_trigger", pipeline_id=pipeline.pk)

    @ui.button("New webhook secret", confirm="Any earlier secret stops working. Go on?")
    def new_secret(self, request: HttpRequest, pipeline: Pipeline) -> HttpResponseBase:
        secret = pushes.renew_secret(Actor.of_request(request), pipeline)
        snippets = {"Payload URL, for push events": _webhook_url(request, pipeline)}
        return self.show_secret(request, secret, f"Webhook secret of {pipeline}", pipeline, snippets)

    @ui.page("GitLab signing token", permission="change", on_row=True)
    def signing_token(self, request: HttpRequest, pipeline: Pipeline) -> Outcome:
        form = SigningTokenForm(request.POST or None)

        def done() -> Outcome:
            pushes.renew_secret(Actor.of_request(request), pipeline, form.cleaned_data["signing_token"])
            return f"{pipeline} now takes the pushes that GitLab signs with this token."

        intro = f"The webhook's URL is {_webhook_url(request, pipeline)}"
        return self.form_page(request, form, done, f"GitLab signing token of {pipeline}", pipeline, intro=intro)


def _webhook_url(request: HttpRequest, pipeline: Pipeline) -> str:
    return public_url(request) + reverse("pipeline-webhook", args=[pipeline.pk])
