"""The secret with which CI uploads the versions of one deploy set."""

from django.db import transaction

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.crypto import digest, new_secret
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import DeploySet

PREFIX = "sdup_"


@transaction.atomic
def issue(actor: Actor, deploy: DeploySet) -> str:
    """Returns the secret, which nothing stores. The set's earlier one stops working."""
    secret = new_secret(PREFIX)
    DeploySet.objects.filter(pk=deploy.pk).update(upload_secret_digest=digest(secret))
    details = {"name": deploy.name, "replaced": bool(deploy.upload_secret_digest)}
    record_change(actor, "deploy_secret_issue", details, [deploy])
    return secret


@transaction.atomic
def revoke(actor: Actor, deploy: DeploySet) -> None:
    if not DeploySet.objects.filter(pk=deploy.pk).exclude(upload_secret_digest="").update(upload_secret_digest=""):
        raise Failed(f"{deploy} has no upload secret.")
    record_change(actor, "deploy_secret_revoke", {"name": deploy.name}, [deploy])


def find(name: str, secret: str) -> DeploySet | None:
    """The set of that name, if this is its secret."""
    deploy = DeploySet.objects.select_related("app").filter(upload_secret_digest=digest(secret)).first()
    return deploy if deploy and deploy.name.lower() == name.lower() else None
