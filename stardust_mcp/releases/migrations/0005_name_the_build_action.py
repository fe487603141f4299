from typing import Any

from django.db import migrations


def name_the_action(apps: Any, _schema_editor: object) -> None:
    apps.get_model("releases", "Job").objects.filter(auth_action="deploy_build").update(auth_action="deploy_compile")


class Migration(migrations.Migration):
    """A build that a person queued is authorized again by its action's name, which the admin used to make up."""

    dependencies = [("releases", "0004_rename_retention_task")]

    operations = [migrations.RunPython(name_the_action, migrations.RunPython.noop)]
