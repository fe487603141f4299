"""Pipeline runs, and the history of a deploy set."""

from typing import ClassVar

from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType
from stardust_mcp.core.actor import ActorKind
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.models import Job
from stardust_mcp.releases.models.deploys import DeploySet


class _Runs(models.Manager["Run"]):
    def get_queryset(self) -> models.QuerySet["Run"]:
        return super().get_queryset().filter(kind=Job.Kind.PIPELINE)


class Run(Job):
    """The job of a pipeline: a run's id is its job's."""

    resource_type = "run"
    grant_paths = {GrantType.PROJECT: "app__project_id"}

    objects: ClassVar[_Runs] = _Runs()

    class Meta:
        proxy = True
        verbose_name = "pipeline run"

    def __str__(self) -> str:
        return f"Run {self.pk}"


class History(Resource):
    """One thing that was done to a deploy set. It outlives its job."""

    ACTIONS = ("build", "upload", "release", "install", "rollback", "start", "stop", "restart")

    resource_type = "history"
    grant_paths = {GrantType.PROJECT: "deploy__app__project_id"}

    deploy = models.ForeignKey(DeploySet, models.CASCADE, related_name="history", verbose_name="deploy set")
    node = models.ForeignKey(Node, models.SET_NULL, null=True, related_name="+")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    action = models.CharField(max_length=8, choices=[(action, action) for action in ACTIONS])
    success = models.BooleanField()
    version = models.CharField(max_length=64, blank=True)
    remark = models.TextField(blank=True)
    actor_kind = models.CharField(max_length=16, choices=ActorKind)
    actor_name = models.CharField("who", max_length=200)
    create_time = models.DateTimeField("time", auto_now_add=True, db_index=True)

    class Meta:
        verbose_name = "history entry"
        verbose_name_plural = "history"

    def __str__(self) -> str:
        return f"{self.action} {self.version}".strip()
