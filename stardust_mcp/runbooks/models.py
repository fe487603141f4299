import re
from collections.abc import Iterable
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models.functions import Concat

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.core.models import Named
from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.jobs.runner import MAX_BATCH
from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.runbooks import params

MODULE = "runbook"
SCRIPTS = ("script", "preview", "verify", "undo")
MAX_SCRIPT_LENGTH = 32 * 1024

_NAME = re.compile(r"[a-z][a-z0-9_]{0,55}")
_SHEBANG = re.compile(r"#!(?! ?(?:/usr)?/bin/(?:env +)?sh *$).*", re.MULTILINE)


def clean_script(text: str) -> str:
    """Without what a browser or a Windows editor adds: to `sh`, a carriage return is part of the word before it."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).strip()


def has_tag(tag: Any) -> models.Q:
    """The nodes with this whole tag, in any letter case. `tag` is an expression."""
    line = models.Value("\n")
    return models.Q(tags__icontains=Concat(line, tag, line, output_field=models.TextField()))


class Runbook(Resource, Named):
    """It runs on one of `tag`, `nodes` and `app`, and only ever on those that are in its project at the time."""

    resource_type = "runbook"
    grant_paths = {GrantType.PROJECT: "project_id"}

    project = models.ForeignKey(Project, models.PROTECT, related_name="runbooks")
    enable = models.BooleanField("enabled", default=True, help_text="A disabled runbook is not listed, and cannot run.")
    description = models.CharField(
        max_length=1000, help_text="All that an agent knows of it. The first sentence should stand alone."
    )
    tag = models.CharField(max_length=100, blank=True, help_text="The project's nodes that have it at the time.")
    nodes = models.ManyToManyField(Node, blank=True, related_name="+")
    app = models.ForeignKey(
        App,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="In the current release of each install, with the app's environment.",
    )
    level = models.PositiveSmallIntegerField(
        choices=Level,
        default=Level.OPERATE,
        help_text="What a caller needs: read if it only looks, shell if dangerous.",
    )
    approval = models.BooleanField(default=False, help_text="Every run needs a person's approval.")
    params = models.JSONField("parameters", default=dict, blank=True)
    script = models.TextField(help_text="Run by sh as the node's login user. Each parameter is a $PARAM_NAME.")
    preview = models.TextField(
        blank=True, help_text="For a dry run and for the approver. It runs unapproved, so it must change nothing."
    )
    verify = models.TextField(blank=True, help_text="Runs after the script. A non-zero exit fails the node.")
    undo = models.TextField(blank=True, help_text="Runs on the nodes that were reached when one fails, and to revert.")
    timeout = models.PositiveIntegerField(
        default=300,
        validators=[MinValueValidator(1), MaxValueValidator(86400)],
        help_text="Seconds for each script on each node.",
    )
    batch_size = models.PositiveSmallIntegerField(
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_BATCH)],
        help_text="Nodes at once. The first failure stops the rest.",
    )
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """A grant on something that it runs on covers it too. A run is then authorized for each of its nodes."""
        granted = Node.objects.filter(scope.covering({GrantType.NODE: "id"}, level), project=models.OuterRef("project"))
        listed = cls.nodes.through.objects.filter(runbook=models.OuterRef(models.OuterRef("pk")))
        return (
            super().covered_by(scope, level)
            | (scope.covering({GrantType.APP: "app_id"}, level) & models.Q(app__project=models.F("project")))
            | (~models.Q(tag="") & models.Exists(granted.filter(has_tag(models.OuterRef("tag")))))
            | models.Exists(granted.filter(pk__in=listed.values("node")))
        )

    @property
    def action_name(self) -> str:
        return f"{MODULE}_{self.name}"

    @property
    def always_needs_approval(self) -> bool:
        return self.approval

    def check_gate(self, level: Level) -> None:
        self.project.check_gate(level)
        if not self.enable:
            raise Forbidden(f"The runbook {self.name} is disabled.")

    def clean(self) -> None:
        errors: dict[str, Any] = {}
        if self.name and not _NAME.fullmatch(self.name):
            errors["name"] = "Use up to 56 lower-case letters, digits and _, and start with a letter."
        elif self.action_name in registry.actions:
            errors["name"] = f"An installed action is named {self.action_name} already."
        self.description = " ".join(self.description.split())
        self.params = params.parse(self.params)
        for name in SCRIPTS:
            setattr(self, name, script := clean_script(getattr(self, name)))
            try:
                _check_script(script, self.params)
            except ValidationError as error:
                errors[name] = error
        if self.undo and self.level == Level.READ:
            errors["undo"] = "A runbook at level read changes nothing, and so has nothing to undo."
        if errors:
            raise ValidationError(errors)


def _check_script(script: str, declared: params.Declared) -> None:
    if len(script) > MAX_SCRIPT_LENGTH:
        raise ValidationError(f"It has {len(script)} characters; the limit is {MAX_SCRIPT_LENGTH}.")
    if shebang := _SHEBANG.match(script):
        raise ValidationError(f"It is run by sh, which would ignore {shebang[0][:50]!r}. Leave that line out.")
    params.check_uses(script, declared)


def check_run_on(project: Project, tag: str, nodes: Iterable[Node], app: App | None) -> None:
    """Whoever writes a runbook is trusted with one project, so this holds for a superuser's edit too."""
    nodes = list(nodes)
    if sum(map(bool, (tag, nodes, app))) != 1:
        raise ValidationError("Give exactly one of tag, nodes and app to run on.")
    for row in [app] if app else nodes:
        if row.project_id != project.pk:
            raise ValidationError(f"{row} is not in the project {project}, and a runbook runs only in its own.")


class Revision(models.Model):
    """A runbook as one edit left it."""

    runbook = models.ForeignKey(Runbook, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    definition = models.JSONField(help_text="Each key of the inventory, as text.")
    actor_name = models.CharField("who", max_length=200)
    create_time = models.DateTimeField("saved", auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["runbook", "number"], name="runbooks_revision_number")]

    def __str__(self) -> str:
        return f"Revision {self.number}"
