"""What follows from a change to a set, a target or a version, by whichever way it is made."""

from typing import Any

from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.utils import timezone

from stardust_mcp.access import principal
from stardust_mcp.catalog import installs as catalog
from stardust_mcp.catalog import services
from stardust_mcp.configs.rules import adding_entries
from stardust_mcp.core.actor import ActorKind
from stardust_mcp.core.secret_values import register_secrets, secrets_changed
from stardust_mcp.releases import pushes, reserved_keys
from stardust_mcp.releases.models import DeploySet, Install, Version

principal.loaders[ActorKind.WEBHOOK] = pushes.load_webhook
adding_entries.connect(reserved_keys.refuse_new)
register_secrets(lambda: (each for deploy in DeploySet.objects.only("repository") for each in deploy.credentials))


@receiver(post_save, sender=DeploySet)
def claim_service_and_check_again(instance: DeploySet, raw: bool, **_: Any) -> None:
    if instance.service and not raw:
        services.claim(instance.app.project, instance.service)
    instance.installs.update(next_check_at=timezone.now())


@receiver(post_save, sender=DeploySet)
def mask_credentials(instance: DeploySet, **_: Any) -> None:
    if instance.credentials:
        secrets_changed()


@receiver(post_save, sender=Install)
def check_again(instance: Install, **_: Any) -> None:
    Install.objects.filter(pk=instance.pk).update(next_check_at=timezone.now())


@receiver(post_delete, sender=Install)
def leave_the_catalog(instance: Install, **_: Any) -> None:
    catalog.withdraw(instance.pk)


@receiver(post_delete, sender=Version)
def delete_archive(instance: Version, **_: Any) -> None:
    transaction.on_commit(lambda: instance.archive.delete(save=False), robust=True)
