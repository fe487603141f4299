from dataclasses import asdict
from typing import Any

from django.db.models import Count, OuterRef, Prefetch, QuerySet, Subquery

from stardust_mcp.access.resource_types import ResourceType
from stardust_mcp.access.scope import Scope
from stardust_mcp.core.times import iso
from stardust_mcp.releases.models import DeploySet, Install, Pipeline, Version
from stardust_mcp.releases.verification import policy

DEPLOY_SEARCH_FIELDS = ("name", "shown_repository", "remark")


def with_summary(deploys: QuerySet[DeploySet], _scope: Scope | None = None) -> QuerySet[DeploySet]:
    last_changed = Install.objects.filter(deploy=OuterRef("pk"), version__isnull=False).order_by("-installed_at")
    return deploys.select_related("app").annotate(
        node_count=Count("installs"), last_version=Subquery(last_changed.values("version__name")[:1])
    )


def describe_deploy(deploy: DeploySet) -> dict[str, Any]:
    return {
        "id": deploy.pk,
        "project_id": deploy.app.project_id,
        "app_id": deploy.app_id,
        "name": deploy.name,
        "category": deploy.category,
        "enable": deploy.enable,
        "nodes": vars(deploy)["node_count"],
        "version": vars(deploy)["last_version"],
        "port": deploy.port,
        "alternate_port": deploy.alternate_port,
        "drain_seconds": deploy.drain_seconds,
        "has_drain_command": bool(deploy.drain_command),
        "has_release_command": bool(deploy.release_command),
        "repository": deploy.shown_repository,
        "branch": deploy.branch,
        "allowed_refs": deploy.allowed_refs,
        "build_node_id": deploy.build_node_id,
        "has_upload_secret": bool(deploy.upload_secret_digest),
        "runner": deploy.runner,
        "restart": deploy.restart,
        "shared_paths": deploy.shared_paths,
        "health_check": deploy.health_check,
        "service": deploy.service,
        "verify": (limits := policy.parse(deploy.verify)) and asdict(limits),
        "remark": deploy.remark,
        "create_time": iso(deploy.create_time),
    }


def describe_version(version: Version) -> dict[str, Any]:
    return {
        "id": version.pk,
        "deploy_id": version.deploy_id,
        "version": version.name,
        "enable": version.enable,
        "rejected": version.rejected or None,
        "size": version.size,
        "hash": version.sha256,
        "commit_id": version.commit_id,
        "commit_log": version.commit_log,
        "commit_time": iso(version.commit_time),
        "created_by": version.created_by,
        "create_time": iso(version.create_time),
    }


def _with_targets(pipelines: QuerySet[Pipeline], _scope: Scope) -> QuerySet[Pipeline]:
    targets = Prefetch("deploy__installs", Install.objects.filter(Install.ACTIVE).order_by("pk"))
    return pipelines.select_related("deploy__app").prefetch_related(targets)


def _describe_pipeline(pipeline: Pipeline) -> dict[str, Any]:
    deploy = pipeline.deploy
    return {
        "id": pipeline.pk,
        "project_id": deploy.app.project_id,
        "deploy_id": deploy.pk,
        "name": pipeline.name,
        "branch": pipeline.branch_in_use,
        "build_node_id": pipeline.build_node_id or deploy.build_node_id,
        "deploy_node_ids": [install.node_id for install in deploy.installs.all()],
        "auto_deploy": pipeline.auto_deploy,
        "enable": pipeline.enable,
        "has_secret": bool(pipeline.secret),
        "remark": pipeline.remark,
        "create_time": iso(pipeline.create_time),
    }


RESOURCE_TYPES = [
    ResourceType(DeploySet, DEPLOY_SEARCH_FIELDS, describe_deploy, with_summary),
    ResourceType(Pipeline, ("name", "branch", "deploy__branch", "remark"), _describe_pipeline, _with_targets),
]
