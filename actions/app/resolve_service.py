from stardust_mcp.catalog.public import ServiceProvider, describe_resolution, resolve_service, why_unresolved
from stardust_mcp.sdk import Action, Call, Level, Result, schema


class AppResolveService(Action):
    """The addresses of a service's enabled, healthy providers. app_search_service shows the others too."""

    name = "app_resolve_service"
    module = "app"
    level = Level.READ
    input_schema = schema.params(
        "service_name",
        service_name=schema.text("Exact name, in any letter case", minLength=1),
        min_version=schema.text("Compared as a version: 1.10 is above 1.9", maxLength=100),
        tag=schema.text("Tags between commas; a provider needs them all"),
        scope=schema.text("Only providers of this scope"),
    )

    def run(self, call: Call) -> Result:
        filters = dict(call.params)
        name = filters.pop("service_name")
        visible = call.visible(ServiceProvider)
        found = resolve_service(name, visible, **filters)
        return describe_resolution(name, found) | ({} if found else {"message": why_unresolved(name, visible)})
