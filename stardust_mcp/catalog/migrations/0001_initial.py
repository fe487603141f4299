import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.db import migrations, models

import stardust_mcp.core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("fleet", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="App",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f\\x7f]", "Use one line.", inverse_match=True
                            )
                        ],
                    ),
                ),
                ("display_name", models.CharField(blank=True, max_length=200)),
                ("category", models.CharField(blank=True, max_length=100)),
                (
                    "enable",
                    models.BooleanField(
                        default=True,
                        help_text="A disabled app cannot be changed, and its secrets are refused.",
                        verbose_name="enabled",
                    ),
                ),
                (
                    "version",
                    models.CharField(
                        blank=True, editable=False, help_text="The last one installed or seen.", max_length=100
                    ),
                ),
                (
                    "commands",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Named commands that app_send_command may run in the current release.",
                        validators=[stardust_mcp.core.fields.validate_text_map],
                    ),
                ),
                (
                    "config_read_only",
                    models.BooleanField(
                        default=False, help_text="Refuses every change to it.", verbose_name="read-only config"
                    ),
                ),
                (
                    "writable_keys",
                    stardust_mcp.core.fields.LinesField(
                        blank=True,
                        default=list,
                        help_text="The only config keys that tokens may write, as LOG_LEVEL or FEATURE_*. Empty: any that is safe.",
                    ),
                ),
                ("remark", models.TextField(blank=True)),
                ("create_time", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="apps", to="fleet.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="AppSecret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("prefix", models.CharField(max_length=12)),
                (
                    "ingest_only",
                    models.BooleanField(default=False, help_text="Can send traces and alerts, and read nothing."),
                ),
                ("issued_by", models.CharField(max_length=200)),
                ("create_time", models.DateTimeField(auto_now_add=True, verbose_name="issued")),
                ("last_time", models.DateTimeField(help_text="To the minute.", null=True, verbose_name="last used")),
                (
                    "app",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="secrets", to="catalog.app"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Instance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("client", models.CharField(help_text="Tells it from the app's others.", max_length=255)),
                (
                    "install",
                    models.BigIntegerField(
                        help_text="The deploy target, if the platform runs it.", null=True, unique=True
                    ),
                ),
                ("version", models.CharField(blank=True, max_length=100)),
                ("create_time", models.DateTimeField(auto_now_add=True, verbose_name="first seen")),
                ("update_time", models.DateTimeField(default=django.utils.timezone.now, verbose_name="last seen")),
                ("expire_time", models.DateTimeField(db_index=True, null=True, verbose_name="expires")),
                ("ip", models.CharField(blank=True, max_length=255, verbose_name="address")),
                ("process_id", models.PositiveBigIntegerField(null=True)),
                (
                    "polls_until",
                    models.DateTimeField(help_text="Until when it counts as polling for commands.", null=True),
                ),
                (
                    "app",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="%(class)ss", to="catalog.app"
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="fleet.node"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="InstanceCommand",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "actor_kind",
                    models.CharField(
                        choices=[
                            ("token", "Token"),
                            ("user", "User"),
                            ("webhook", "Webhook"),
                            ("command-line", "Command Line"),
                            ("system", "System"),
                        ],
                        editable=False,
                        max_length=16,
                    ),
                ),
                ("actor_id", models.BigIntegerField(editable=False, null=True)),
                ("actor_name", models.CharField(editable=False, max_length=200, verbose_name="who")),
                ("mandate_action", models.CharField(editable=False, max_length=100, verbose_name="action")),
                ("mandate_module", models.CharField(editable=False, max_length=100)),
                (
                    "mandate_level",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "read"), (2, "operate"), (3, "shell")], editable=False, verbose_name="level"
                    ),
                ),
                ("mandate_approval", models.BigIntegerField(editable=False, null=True)),
                ("client", models.CharField(max_length=255)),
                ("command", stardust_mcp.core.fields.EncryptedTextField()),
                ("args", stardust_mcp.core.fields.EncryptedTextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("ready", "ready"),
                            ("running", "running"),
                            ("done", "done"),
                            ("error", "error"),
                            ("cancelled", "cancelled"),
                            ("expired", "expired"),
                            ("unknown", "unknown"),
                        ],
                        default="ready",
                        max_length=12,
                    ),
                ),
                ("message", models.TextField(blank=True, help_text="Why it ended without a reply.")),
                ("reply", models.TextField(blank=True)),
                ("create_time", models.DateTimeField(auto_now_add=True, db_index=True, verbose_name="created")),
                ("expire_time", models.DateTimeField(verbose_name="expires")),
                ("finished_time", models.DateTimeField(null=True, verbose_name="finished")),
                (
                    "app",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="catalog.app"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Service",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\\Z",
                                "A service's name is up to 100 letters, digits, dots, dashes and _.",
                            )
                        ],
                    ),
                ),
                (
                    "enable",
                    models.BooleanField(
                        default=True, help_text="A disabled service resolves to nothing.", verbose_name="enabled"
                    ),
                ),
                (
                    "private",
                    models.BooleanField(default=False, help_text="Hidden from tokens and apps outside its project."),
                ),
                ("remark", models.TextField(blank=True)),
                ("create_time", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                (
                    "project",
                    models.ForeignKey(
                        help_text="Only this project's apps can provide it.",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="services",
                        to="fleet.project",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ServiceProvider",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("client", models.CharField(help_text="Tells it from the app's others.", max_length=255)),
                (
                    "install",
                    models.BigIntegerField(
                        help_text="The deploy target, if the platform runs it.", null=True, unique=True
                    ),
                ),
                ("version", models.CharField(blank=True, max_length=100)),
                ("create_time", models.DateTimeField(auto_now_add=True, verbose_name="first seen")),
                ("update_time", models.DateTimeField(default=django.utils.timezone.now, verbose_name="last seen")),
                ("expire_time", models.DateTimeField(db_index=True, null=True, verbose_name="expires")),
                ("address", models.CharField(blank=True, max_length=500)),
                (
                    "enable",
                    models.BooleanField(
                        default=True, help_text="Switch it off to take it out of rotation.", verbose_name="enabled"
                    ),
                ),
                ("healthy", models.BooleanField(default=True)),
                (
                    "weight",
                    models.PositiveSmallIntegerField(
                        default=1, validators=[django.core.validators.MaxValueValidator(1000)]
                    ),
                ),
                ("scope", models.CharField(blank=True, max_length=100)),
                ("tags", stardust_mcp.core.fields.LinesField(blank=True, default=list)),
                (
                    "app",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="%(class)ss", to="catalog.app"
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="fleet.node"
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="providers", to="catalog.service"
                    ),
                ),
            ],
            options={
                "verbose_name": "provider",
            },
        ),
        migrations.AddConstraint(
            model_name="app",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"),
                name="catalog_app_name",
                violation_error_message="This name is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="instance",
            constraint=models.UniqueConstraint(
                condition=models.Q(("install", None)), fields=("app", "client"), name="catalog_one_client"
            ),
        ),
        migrations.AddIndex(
            model_name="instancecommand",
            index=models.Index(fields=["status", "app", "client"], name="catalog_commands_by_client"),
        ),
        migrations.AddConstraint(
            model_name="service",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"),
                name="catalog_service_name",
                violation_error_message="This name is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="serviceprovider",
            constraint=models.UniqueConstraint(
                condition=models.Q(("install", None)), fields=("service", "app", "client"), name="catalog_one_provider"
            ),
        ),
    ]
