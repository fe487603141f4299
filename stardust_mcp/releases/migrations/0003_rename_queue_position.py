from typing import Any

from django.db import migrations, models

FIELD: Any = models.BigIntegerField(null=True, db_column="turn", help_text="Empty while it awaits approval.")


class Migration(migrations.Migration):
    """The column keeps its name."""

    dependencies = [("releases", "0002_rename_auth_fields")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("job", "turn", "queue_position"),
                migrations.AlterField("job", "queue_position", FIELD),
            ]
        )
    ]
