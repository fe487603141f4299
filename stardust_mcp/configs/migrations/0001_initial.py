import django.db.models.deletion
from django.db import migrations, models

import stardust_mcp.core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("catalog", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Draft",
            fields=[
                ("entries_json", stardust_mcp.core.fields.EncryptedTextField()),
                ("staged_by", stardust_mcp.core.fields.LinesField(default=list)),
                (
                    "app",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="catalog.app",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Configuration",
            fields=[],
            options={
                "verbose_name": "app config",
                "proxy": True,
                "default_permissions": ("view", "change"),
                "indexes": [],
                "constraints": [],
            },
            bases=("catalog.app",),
        ),
        migrations.CreateModel(
            name="ConfigVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("entries_json", stardust_mcp.core.fields.EncryptedTextField()),
                ("staged_by", stardust_mcp.core.fields.LinesField(default=list)),
                ("number", models.PositiveIntegerField()),
                ("summary", models.TextField(help_text="The keys that changed, without their values.")),
                (
                    "restored_from",
                    models.PositiveIntegerField(help_text="The version that a rollback published anew.", null=True),
                ),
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
                        max_length=16,
                    ),
                ),
                ("actor_name", models.CharField(max_length=200, verbose_name="who")),
                ("create_time", models.DateTimeField(auto_now_add=True, db_index=True, verbose_name="published")),
                (
                    "app",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="config_versions", to="catalog.app"
                    ),
                ),
            ],
            options={
                "default_permissions": ("view",),
                "constraints": [models.UniqueConstraint(fields=("app", "number"), name="configs_one_number")],
            },
        ),
        migrations.CreateModel(
            name="SecretValue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(help_text="Keyed, of the key and the value.", max_length=64)),
                (
                    "value",
                    stardust_mcp.core.fields.EncryptedTextField(
                        blank=True, help_text="For the masker. Emptied long after the value was replaced."
                    ),
                ),
                ("last_used", models.DateTimeField()),
                (
                    "app",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="catalog.app"),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("app", "digest"), name="configs_one_digest")],
            },
        ),
    ]
