from django.apps import AppConfig


class MetricsConfig(AppConfig):
    name = "stardust_mcp.metrics"

    def ready(self) -> None:
        from stardust_mcp.audit import recorder
        from stardust_mcp.metrics import calls

        recorder.outcome_listeners.append(calls.count)
