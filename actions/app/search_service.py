from stardust_mcp.catalog.public import (
    PROVIDER_SEARCH_FIELDS,
    ServiceProvider,
    describe_provider,
    providers_enabled,
    with_service,
)
from stardust_mcp.sdk import Action, Call, Level, Result, containing, equal_to, filtered_out, schema


class AppSearchService(Action):
    """Search the providers of services, healthy or not."""

    name = "app_search_service"
    module = "app"
    level = Level.READ
    # Discovery is open to every token, so these ids only filter, and need no grant.
    input_schema = schema.paged(
        keyword=schema.keyword("service's name, the client, its address or a tag"),
        app_id=schema.integer("Only providers of the app with this id"),
        service_id=schema.integer("Only providers of the service with this id"),
        client=schema.text("Exact client", minLength=1),
        enable=schema.boolean("Only enabled providers, or only disabled ones"),
    )

    def run(self, call: Call) -> Result:
        params = call.params
        providers = call.visible(ServiceProvider).filter(
            containing(params.get("keyword"), *PROVIDER_SEARCH_FIELDS),
            equal_to(app_id=params.get("app_id"), service_id=params.get("service_id"), client=params.get("client")),
        )
        if "enable" in params:
            providers = providers.filter(providers_enabled(params["enable"]))
        none = "No service that you may see has a provider. An app registers as one, or its deploy set names a service."
        return call.page(
            with_service(providers),
            describe_provider,
            why_empty=lambda: filtered_out(call.visible(ServiceProvider)) or none,
        )
