import re
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models, transaction

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.core.models import Named
from stardust_mcp.core.secret_values import register_secrets, secrets_changed
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.fleet.models import Project
from stardust_mcp.monitor.metrics.prometheus import Prometheus
from stardust_mcp.protocol.failures import Forbidden

_URL = re.compile(
    r"https?://(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-f:.]+\])(?::\d{1,5})?(?:/[\w.~%:@/-]*)?",
    re.IGNORECASE | re.ASCII,
)


def validate_source_url(url: str) -> None:
    try:
        is_valid = _URL.fullmatch(url) and urlsplit(url).port != 0
    except ValueError:  # of a port or an IPv6 address
        is_valid = False
    if not is_valid:
        raise ValidationError(
            "Give http:// or https://, a host, and perhaps a port and a path, such as http://127.0.0.1:9090. "
            "It takes no user, password or query."
        )
    if "/api/v1/" in f"{url}/":
        raise ValidationError("Leave out /api/v1 and what follows it.")


class MetricSource(Resource, Named):
    """A server with Prometheus's HTTP API. Whoever may read the project may query all that it holds."""

    resource_type = "metric_source"
    grant_paths = {GrantType.PROJECT: "project_id"}

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    url = models.CharField(
        "URL",
        max_length=500,
        validators=[validate_source_url],
        help_text="As the platform reaches it, without /api/v1. The project's readers may query all that it holds.",
    )
    bearer_token = EncryptedTextField(
        blank=True,
        validators=[
            RegexValidator(r"\A[!-~]{1,8000}\Z", "Give the token alone: ASCII without spaces, and no 'Bearer'.")
        ],
        help_text="Optional. It is stored encrypted, and never shown again.",
    )
    enable = models.BooleanField("enabled", default=True)
    remark = models.TextField(blank=True, help_text="Agents read it: say what the source holds.")
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        if self.bearer_token:
            secrets_changed()

    def client(self) -> Prometheus:
        """Hands the database connection back, since a wait follows."""
        release_connection()
        return Prometheus(self.name, self.url, self.bearer_token)

    def check_gate(self, level: Level) -> None:
        if not self.enable:
            raise Forbidden(f"The metric source {self.name} is disabled.")


register_secrets(lambda: MetricSource.objects.values_list("bearer_token", flat=True))
