from django.apps import AppConfig


class MonitorConfig(AppConfig):
    name = "stardust_mcp.monitor"

    def ready(self) -> None:
        from stardust_mcp.monitor.telemetry import MonitorTelemetry
        from stardust_mcp.releases.verification import telemetry

        telemetry.register(MonitorTelemetry())
