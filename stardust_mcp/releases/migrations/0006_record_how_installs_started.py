from typing import Any

from django.db import migrations, models

INHERITED = (
    *("runner", "start_command", "stop_command", "status_command", "unit", "container"),
    *("config_scope", "health_check", "health_timeout"),
)


def take_over_running_apps(apps: Any, _schema_editor: object) -> None:
    """Here rather than at the first probe, since a set may be edited before a worker runs."""
    for install in apps.get_model("releases", "Install").objects.filter(should_run=True).select_related("deploy"):
        deploy = install.deploy
        own = {"folder": (install.directory or deploy.directory).rstrip("/"), "port": install.port or deploy.port}
        install.started_with = {name: getattr(deploy, name) for name in INHERITED} | own
        install.save(update_fields=["started_with"])


class Migration(migrations.Migration):
    dependencies = [
        ("releases", "0005_name_the_build_action"),
    ]

    operations = [
        migrations.AddField(
            model_name="install",
            name="started_with",
            field=models.JSONField(editable=False, help_text="A Launch, for as long as the app may run.", null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="warnings",
            field=models.TextField(blank=True, db_default="", default="", help_text="One to a line. Masked."),
        ),
        migrations.RunPython(take_over_running_apps, migrations.RunPython.noop),
    ]
