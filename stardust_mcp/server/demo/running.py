"""The demo's app runs as long as the server does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from django.db import transaction

from stardust_mcp.access.principal import for_operator
from stardust_mcp.catalog import credentials
from stardust_mcp.catalog.models import App
from stardust_mcp.configs import published
from stardust_mcp.console import clients
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.cli import explain
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.fleet.models import Project
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.releases import suspension
from stardust_mcp.releases.models import DeploySet
from stardust_mcp.server.demo import creation, held_plan

Say = Callable[[str], None]
_FIRST_CONFIG = {"GREETING": "Hello from the demo", "PAYMENT_MS": "120", "FAIL_EVERY": "4"}


@contextmanager
def demo(base_url: str, say: Say) -> Iterator[None]:
    is_set_up = Project.objects.filter(Project.called(creation.NAME)).exists()
    if is_set_up:
        say(f"The demo is set up already. `stardust-mcp token reset {creation.NAME}` gives its token a new secret.")
    else:
        _set_up(base_url, say)
    # By its folder, so that a set of the user's own is never taken for it.
    deploy = DeploySet.objects.filter(directory=str(creation.folder() / "app")).first()
    try:
        if deploy:
            _start(deploy, base_url, say)
        if deploy and not is_set_up:
            _propose_a_plan(deploy, base_url, say)
        yield
    finally:
        if deploy:
            suspension.suspend(deploy)


def _set_up(base_url: str, say: Say) -> None:
    with transaction.atomic():
        app, secret = creation.create()
        _publish(app, **_FIRST_CONFIG, PLATFORM_URL=base_url, PLATFORM_SECRET=credentials.issue(SYSTEM, app))
    say(f"Demo token (7 days, shown only now): {secret}")
    say("It has a shell on this machine, as you. Connect a client with:")
    say("  " + clients.configurations(base_url, secret)["Claude Code"])


def _start(deploy: DeploySet, base_url: str, say: Say) -> None:
    try:
        if published.environment(deploy.app).variables.get("PLATFORM_URL") != base_url:
            _publish(deploy.app, PLATFORM_URL=base_url)
        if deploy.installs.exclude(version=None).exists():
            suspension.resume(deploy)
        elif pipeline := deploy.pipelines.first():
            _run("pipeline_trigger", pipeline_id=pipeline.pk)
    except Failure as refusal:
        say(f"The demo's app is not started. {refusal.message}")
    else:
        say(f"App:   http://127.0.0.1:{deploy.port}/, built from {deploy.repository}")


def _propose_a_plan(deploy: DeploySet, base_url: str, say: Say) -> None:
    try:
        say(f"Plan:  {held_plan.propose(deploy, deploy.pipelines.get(), base_url)} waits for your approval")
    except (Failure, ValidationError) as refusal:
        say(f"The demo has no plan for you to approve. {explain(refusal)}")


def _publish(app: App, **values: str) -> None:
    _run("config_set", app_id=app.pk, configs=values, publish=True)


@transaction.atomic  # so that no thread is started for the action, which the fork that follows would not survive
def _run(action: str, **params: object) -> None:
    dispatch(Caller(for_operator(SYSTEM)), action, params, reason="To set up the demo")
