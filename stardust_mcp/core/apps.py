from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate

from stardust_mcp.core.wakeups import triggers


class CoreConfig(AppConfig):
    name = "stardust_mcp.core"

    def ready(self) -> None:
        pre_migrate.connect(triggers.drop_for_migrations, sender=self)
        post_migrate.connect(triggers.install, sender=self)
