from typing import Any

from django.db import migrations, models

LEVELS = [(1, "read"), (2, "operate"), (3, "shell")]
FIELDS: dict[str, Any] = {
    "action": models.CharField("action", max_length=100, editable=False, db_column="mandate_action"),
    "module": models.CharField(max_length=100, editable=False, db_column="mandate_module"),
    "level": models.PositiveSmallIntegerField("level", choices=LEVELS, editable=False, db_column="mandate_level"),
    "approval": models.BigIntegerField(null=True, editable=False, db_column="mandate_approval"),
}


class Migration(migrations.Migration):
    """The columns keep their names."""

    dependencies = [("access", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                *(migrations.RenameField("approval", f"mandate_{name}", f"auth_{name}") for name in FIELDS),
                *(migrations.AlterField("approval", f"auth_{name}", field) for name, field in FIELDS.items()),
            ]
        )
    ]
