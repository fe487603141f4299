"""What actions may import to work with deploy sets, pipelines and an app's installs."""

from stardust_mcp.catalog.commands import describe as describe_instance_command
from stardust_mcp.catalog.commands import ended as instance_commands_ended
from stardust_mcp.catalog.commands import send as send_instance_command
from stardust_mcp.catalog.commands import wait_for as wait_for_instance_commands
from stardust_mcp.fleet.commands import ended as commands_ended
from stardust_mcp.fleet.commands import result_of as command_result
from stardust_mcp.fleet.commands import wait_for as wait_for_command
from stardust_mcp.fleet.models import Command
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.jobs.queue import ended as job_ended
from stardust_mcp.jobs.queue import wait_for as wait_for_job
from stardust_mcp.jobs.runner import MAX_BATCH
from stardust_mcp.releases.app_commands import receivers as command_receivers
from stardust_mcp.releases.app_commands import send as send_app_command
from stardust_mcp.releases.commits import read_commit, show_commit, show_pushed_commit
from stardust_mcp.releases.installs import client_name, nodes_involved
from stardust_mcp.releases.installs import loaded as all_installs
from stardust_mcp.releases.models import DeploySet, History, Install, Pipeline, Run, Version
from stardust_mcp.releases.node.runners import LogsOnNode
from stardust_mcp.releases.node.runners import logs_on_node as install_logs
from stardust_mcp.releases.node.runners import read_log as read_install_log
from stardust_mcp.releases.previews import build as preview_build
from stardust_mcp.releases.previews import control as preview_control
from stardust_mcp.releases.previews import install as preview_install
from stardust_mcp.releases.previews import installs_of, nodes_of
from stardust_mcp.releases.previews import rollback as preview_rollback
from stardust_mcp.releases.previews import rollout as preview_rollout
from stardust_mcp.releases.previews import run as preview_run
from stardust_mcp.releases.pushes import admit as admit_pushed_run
from stardust_mcp.releases.reports import describe_effects, describe_preview, describe_run
from stardust_mcp.releases.resource_types import DEPLOY_SEARCH_FIELDS, describe_deploy, describe_version, with_summary

__all__ = [
    "DEPLOY_SEARCH_FIELDS",
    "MAX_BATCH",
    "Command",
    "DeploySet",
    "History",
    "Install",
    "Job",
    "JobPreview",
    "LogsOnNode",
    "Pipeline",
    "Run",
    "Step",
    "Version",
    "admit_pushed_run",
    "all_installs",
    "client_name",
    "command_receivers",
    "command_result",
    "commands_ended",
    "describe_deploy",
    "describe_effects",
    "describe_instance_command",
    "describe_preview",
    "describe_run",
    "describe_version",
    "install_logs",
    "installs_of",
    "instance_commands_ended",
    "job_ended",
    "nodes_involved",
    "nodes_of",
    "preview_build",
    "preview_control",
    "preview_install",
    "preview_rollback",
    "preview_rollout",
    "preview_run",
    "read_commit",
    "read_install_log",
    "send_app_command",
    "send_instance_command",
    "show_commit",
    "show_pushed_commit",
    "wait_for_command",
    "wait_for_instance_commands",
    "wait_for_job",
    "with_summary",
]
