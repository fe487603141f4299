"""Moving requests away from a copy of an app and back: in the gateway, and in any other load balancer."""

from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import gateways, installs
from stardust_mcp.releases.models import Install, Job, Launch, Step
from stardust_mcp.releases.node import layout
from stardust_mcp.remote.shell import Script

COMMAND_SECONDS = 600  # a load balancer may itself wait for connections to end


class Traffic:
    def __init__(self, context: StepContext, install: Install) -> None:
        self.context, self.install, self.deploy = context, install, install.deploy
        # Chosen once: a proxy that falls silent during the step may still have requests in flight.
        self.gateways = gateways.carrying(self.deploy.service)

    def take_out(self, launch: Launch) -> None:
        under_lease(self.context.job, installs.mark_changing, self.install)
        self.await_proxies("send it no more requests")
        self.drain(launch)

    def put_back(self, launch: Launch) -> None:
        """For an install that has been recorded as healthy, and so is a provider again."""
        self.resume(launch)
        self.await_proxies("send it requests")

    def await_proxies(self, outcome: str, *, required: bool = False) -> None:
        if not self.gateways:
            return
        context = self.context
        context.log(f"> wait until the proxies {outcome}")
        silent = [proxy for gateway in self.gateways for proxy in gateway.await_applied(context.cancelled)]
        self._stop_if_cancelled()
        if not silent:
            return
        problem = f"The change on {self.install.node} was not confirmed by {' or '.join(silent)}."
        if required:
            raise Failed(f"{problem} It may know only the old port, so the old copy was not stopped.")
        context.log(problem)
        context.warn(f"{problem} Requests through it may have failed.")

    def leave_port(self, old: Launch, new: Launch) -> None:
        self.await_proxies(f"send requests to port {new.port}", required=True)
        for proxy in gateways.out_of_touch(self.deploy.service):
            self.context.warn(
                f"{self.install.node} moves to port {new.port}, but {proxy} has stopped polling. "
                f"If that still runs, it knows only port {old.port}, and its requests fail."
            )

    def drain(self, launch: Launch) -> None:
        if self.deploy.drain_command:
            self._note(drained=True)  # first, since the command may be cut short after it took effect
            self._run_drain_command(launch)
        if (self.gateways or self.deploy.drain_command) and (seconds := self.deploy.drain_seconds):
            self.context.log(f"> wait {seconds} s for requests in flight")
            self.context.cancelled.wait(seconds)
            self._stop_if_cancelled()

    def resume(self, launch: Launch) -> None:
        if self.deploy.resume_command:
            self._run(launch, self.deploy.resume_command, "run the resume command")
        if self.install.drained:
            self._note(drained=False)

    def _run_drain_command(self, launch: Launch) -> None:
        """On the way back it may fail: a script that a bad release brought along must not keep that release running."""
        context = self.context
        try:
            self._run(launch, self.deploy.drain_command, "run the drain command")
        except Failed as failure:
            going_back = context.step.kind == Step.Kind.ROLLBACK or context.job.kind == Job.Kind.ROLLBACK
            if context.cancelled.is_set() or not going_back:
                raise
            context.warn(f"{failure.message} Requests may have failed.")

    def _run(self, launch: Launch, command: str, description: str) -> None:
        self.context.run(layout.in_release(launch, Script.raw(command)), description, timeout=COMMAND_SECONDS)

    def _note(self, *, drained: bool) -> None:
        under_lease(self.context.job, installs.update, self.install, drained=drained)

    def _stop_if_cancelled(self) -> None:
        if self.context.cancelled.is_set():
            raise Failed("It was cancelled while it waited.")
