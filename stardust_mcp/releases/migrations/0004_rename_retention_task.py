from django.db import migrations

RENAME = "UPDATE core_chore SET name = %s WHERE name = %s"
OLD, NEW = "forget_old_jobs_and_versions", "forget_old_jobs"


class Migration(migrations.Migration):
    """A row left under the old name would keep its last error, which `doctor` reports, for ever."""

    dependencies = [("core", "0001_initial"), ("releases", "0003_rename_queue_position")]

    operations = [migrations.RunSQL([(RENAME, [NEW, OLD])], [(RENAME, [OLD, NEW])])]
