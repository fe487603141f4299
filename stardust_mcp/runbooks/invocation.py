"""A runbook as it was when it was called, with the caller's values: all that its job needs."""

import io
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from stardust_mcp.core.masking import MASK
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import Launch
from stardust_mcp.releases.node import layout
from stardust_mcp.remote.connector import Completed, Connector
from stardust_mcp.remote.output import Redact
from stardust_mcp.remote.shell import join, sh
from stardust_mcp.remote.target import Target
from stardust_mcp.runbooks import params
from stardust_mcp.runbooks.models import SCRIPTS, Runbook

OUTPUT_BYTES = 16 * 1024

# The script and its values come on stdin. So no process list shows them, and they are set after the app's environment,
# whose keys a caller may be able to write.
_RUN_STDIN = sh('eval "$(cat)"')


@dataclass(frozen=True, kw_only=True, repr=False)  # no repr: it may hold secrets
class Invocation:
    runbook_id: int
    project_id: int
    name: str
    scripts: dict[str, str]  # those of SCRIPTS that it has
    timeout: int
    batch_size: int
    values: dict[str, str]
    secret: list[str]  # the names of the secret values

    @classmethod
    def of(cls, runbook: Runbook, given: Mapping[str, Any]) -> Self:
        return cls(
            runbook_id=runbook.pk,
            project_id=runbook.project_id,
            name=runbook.name,
            scripts={name: script for name in SCRIPTS if (script := getattr(runbook, name))},
            timeout=runbook.timeout,
            batch_size=runbook.batch_size,
            values={name: params.as_text(given[name]) for name in sorted(runbook.params)},
            secret=params.secret_names(runbook.params),
        )

    @property
    def shown_values(self) -> dict[str, str]:
        return {name: MASK if name in self.secret else value for name, value in self.values.items()}

    def runbook_now(self) -> Runbook:
        runbook = Runbook.objects.filter(pk=self.runbook_id, project=self.project_id).first()
        if runbook is None:
            raise Failed(f"The runbook {self.name} was deleted, or moved to another project.")
        return runbook

    def run(
        self,
        which: str,
        connector: Connector,
        target: Target,
        launch: Launch | None,
        *,
        timeout: float | None = None,
        on_start: Callable[[], None] | None = None,
        on_progress: Callable[[Completed], None] | None = None,
    ) -> Completed:
        """Runs one of its scripts. Both streams are in `stdout`, without the secret values."""
        if launch:
            enter = sh("cd @folder@ || exit", folder=launch.folder) if launch.folder else sh("")
            shell = join(enter, layout.in_release(launch, _RUN_STDIN))
        else:
            shell = sh("/bin/sh -c @command@", command=_RUN_STDIN.text)
        variables = [f"{params.variable(name)}={value}" for name, value in self.values.items()]
        exports = [sh("export @variable@", variable=each) for each in variables]
        code = join(*exports, sh("eval @script@ </dev/null", script=self.scripts[which]))
        return Connector(connector.options, redact=self._hiding_secrets(connector.redact), cancel=connector.cancel).run(
            target,
            join(sh("exec 2>&1"), shell),
            stdin=io.BytesIO(code.text.encode()),
            timeout=min(self.timeout, timeout or self.timeout),
            max_bytes=OUTPUT_BYTES,
            keep="tail",
            on_start=on_start,
            on_progress=on_progress,
        )

    def _hiding_secrets(self, mask: Redact) -> Redact:
        """After the masker: before it, the secret `password` would hide the name by which it finds another."""
        secrets = [value for name in self.secret if (value := self.values[name].strip())]
        forms = sorted({MASK, *secrets, *map(mask, secrets)}, key=len, reverse=True)
        known = re.compile("|".join(map(re.escape, forms)))
        return lambda text: known.sub(MASK, mask(text))
