"""The set's release command, such as a migration. A job never repeats a step, so it runs at most once for each."""

from dataclasses import replace

from stardust_mcp.configs.published import Environment
from stardust_mcp.jobs.context import NothingToDo
from stardust_mcp.releases.execution.control import InstallControl
from stardust_mcp.releases.models import DeploySet, Job, Step, Version
from stardust_mcp.releases.node import layout
from stardust_mcp.remote.shell import Script


def run(control: InstallControl, version: Version, environment: Environment) -> str:
    context, install = control.context, control.install
    command = install.deploy.release_command
    if not command:
        raise NothingToDo("The set has no release command any more.")
    with control.probing() as current:
        control.upload(version, current)
        launch = replace(install.configured, slot=".release-command")  # the app keeps its own `current` and `env`
        control.stage_environment(launch, environment, version)
        inside = layout.for_one_command(launch, version.release, Script.raw(command))
        context.save(result={"began": True})
        context.run(inside, "run the release command", timeout=install.deploy.build_timeout)
    return f"The release command of version {version} succeeded."


def what_stays(job: Job) -> str:
    """For the message of a job that did not succeed."""
    step = job.steps.filter(kind=Step.Kind.RELEASE, result__isnull=False).defer("log").first()
    if step is None:
        return ""
    if step.status == Step.Status.SUCCESS:
        return "The release command had run, and is not undone."
    return "No node was switched. What the release command did before it ended is not undone."


def rollback_warning(deploy: DeploySet) -> str:
    """A line of a job's warnings."""
    if not deploy.release_command:
        return ""
    return "What the release command did, such as a migration, is not undone, and it does not run again.\n"
