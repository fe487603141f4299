"""How a span tells which release made it.

Every OpenTelemetry SDK adds OTEL_RESOURCE_ATTRIBUTES to its spans, so the app has nothing to do. The label there stands
for a version and its config. A version's name would not do: two sets may share one, and so do a canary that got only
new config and the other nodes. An exporter that ignores the variable can give that name as `service.version`.
"""

from dataclasses import replace

from stardust_mcp.configs.published import Environment
from stardust_mcp.releases.models import Install, Version

ATTRIBUTE = "stardust.release"
UNLABELLED = ""
_VARIABLE = "OTEL_RESOURCE_ATTRIBUTES"


def label(version_id: int, config_version: int | None) -> str:
    return f"{version_id}/{config_version or 0}"  # no version's name has a slash


def add_to(environment: Environment, install: Install, version: Version | None) -> Environment:
    if not (install.deploy.verify and version):
        return environment
    ours = f"{ATTRIBUTE}={label(version.pk, environment.version)}"
    attributes = ",".join(filter(None, [environment.variables.get(_VARIABLE, "").strip(", "), ours]))
    return replace(environment, variables=environment.variables | {_VARIABLE: attributes})


def in_use(app_id: int) -> set[str]:
    """The labels and names of what the app's sets with `verify` have installed."""
    installs = Install.objects.filter(deploy__app=app_id, version__isnull=False).exclude(deploy__verify={})
    rows = installs.values_list("version", "config_version", "version__name").distinct()
    return {each for version_id, config, name in rows for each in (label(version_id, config), name)}
