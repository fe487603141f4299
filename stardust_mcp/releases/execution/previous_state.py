from dataclasses import dataclass
from typing import Any, Self

from stardust_mcp.releases.models import Install, Step, Version
from stardust_mcp.releases.node.probe import InstallStatus


@dataclass(frozen=True, kw_only=True)
class PreviousState:
    """`Step.before`. The environment, which holds secrets, is kept on the node instead."""

    release: str
    config_version: int | None
    running: bool
    healthy: bool
    should_run: bool | None
    version_id: int | None
    previous_version_id: int | None
    # A step that 0.1 began has none of these.
    started_with: dict[str, Any] | None = None
    active_port: int | None = None
    new_folder: str | None = None  # where the step moves the app to, if it does
    new_slot: str = ""
    release_in_new_folder: str = ""
    second_copy: dict[str, Any] | None = None  # the Launch that the step starts beside the old one, if it does
    stop_sent: bool = True  # from then on, an app that is seen running may be about to end

    @classmethod
    def of(cls, step: Step) -> Self:
        assert step.before is not None
        return cls(**step.before)

    @classmethod
    def found(cls, install: Install, status: InstallStatus, **intended: Any) -> Self:
        return cls(
            release=status.release,
            config_version=status.config_version,
            running=status.running,
            healthy=status.healthy,
            should_run=install.should_run,
            version_id=install.version_id,
            previous_version_id=install.previous_version_id,
            started_with=install.started_with,
            active_port=install.active_port,
            stop_sent=False,
            **intended,
        )

    def install_fields(self) -> dict[str, Any]:
        """What the install's row said."""
        return {
            "should_run": self.should_run,
            "started_with": self.started_with,
            "active_port": self.active_port,
            "version": Version.objects.filter(pk=self.version_id or 0).first(),
            "previous_version": Version.objects.filter(pk=self.previous_version_id or 0).first(),
        }

    def matches(self, status: InstallStatus) -> bool:
        return all(
            getattr(self, name) == getattr(status, name) for name in ("release", "config_version", "running", "healthy")
        )
