from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level, Scope
from stardust_mcp.catalog.models import Service
from stardust_mcp.core.fields import LinesField
from stardust_mcp.core.models import Named
from stardust_mcp.fleet.models import Project
from stardust_mcp.gateway import validators

MAX_PATH = 500


class Shareable(Resource, Named):
    """A row that follows its project's grants or, without a project, is open to every token."""

    grant_paths = {GrantType.PROJECT: "project_id"}

    project = models.ForeignKey(
        Project, models.PROTECT, null=True, blank=True, related_name="+", help_text="Empty: every token sees it."
    )
    enable = models.BooleanField("enabled", default=True)
    remark = models.TextField(blank=True)
    update_time = models.DateTimeField("changed", auto_now=True)

    class Meta(Named.Meta):
        abstract = True

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        granted = super().covered_by(scope, level)
        return granted | models.Q(project=None) if level == Level.READ else granted


class Cluster(Shareable):
    class Balance(models.TextChoices):
        WRR = "wrr", "wrr: in turn, by weight"
        P2C = "p2c", "p2c: the less busy of two"
        HRW = "hrw", "hrw: by a hash of the caller's address"
        LEAST_TIME = "leasttime", "leasttime: the quickest to answer"

    resource_type = "cluster"

    service = models.ForeignKey(
        Service,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        help_text="The cluster follows this service's healthy providers. Or give addresses.",
    )
    addresses = LinesField(
        default=list,
        blank=True,
        validators=[validators.validate_addresses],
        help_text="Fixed servers, such as http://web-1.example:8080.",
    )
    load_balance = models.CharField(
        "balancing",
        max_length=9,
        choices=Balance,
        default=Balance.WRR,
        help_text="p2c needs Traefik 3.4; hrw and leasttime need 3.6. An older one rejects all routes.",
    )
    session_sticky = models.BooleanField(
        "sticky sessions", default=False, help_text="A cookie keeps each caller on one server."
    )
    health_path = models.CharField(
        max_length=MAX_PATH,
        blank=True,
        validators=[validators.validate_health_path],
        help_text="Traefik fetches it from each server, and leaves out those that fail. Empty: no such check.",
    )
    health_interval = models.PositiveIntegerField(
        default=10, validators=[MinValueValidator(1), MaxValueValidator(3600)], help_text="Seconds."
    )

    def clean(self) -> None:
        if bool(self.service) == bool(self.addresses):
            raise ValidationError({"service": "Give either a service or addresses."})
        if self.service and not self.may_follow(self.service):
            raise ValidationError({"service": "A private service can be followed only by a cluster of its project."})
        if self.session_sticky and self.load_balance == self.Balance.HRW:
            raise ValidationError({"session_sticky": "Traefik sets no cookie with hrw, which sticks by address."})

    def may_follow(self, service: Service) -> bool:
        return not service.private or service.project_id == self.project_id


class Route(Shareable):
    resource_type = "route"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="routes")
    domain = models.CharField(
        max_length=253,
        blank=True,
        validators=[validators.validate_domain],
        help_text="Such as shop.example, or *.shop.example for one further label. Empty: any.",
    )
    path = models.CharField(
        max_length=MAX_PATH,
        default="/",
        validators=[validators.validate_path],
        help_text="/checkout matches /checkout and /checkout/cart, but not /checkouts.",
    )
    methods = LinesField(default=list, blank=True, validators=[validators.validate_methods], help_text="Empty: any.")
    strip_prefix = models.BooleanField(default=False, help_text="The server is asked for /cart, not /checkout/cart.")
    priority = models.PositiveSmallIntegerField(
        default=0,
        validators=[MaxValueValidator(10_000)],
        help_text="Of the routes that match, the highest wins. Among equals, the most specific does.",
    )

    @property
    def prefix(self) -> str:
        return self.path.rstrip("/")


class ProxySecret(models.Model):
    """One row: the credential with which Traefik fetches its configuration."""

    digest = models.CharField(max_length=64)
    last_time = models.DateTimeField("last fetched", null=True)
    revision = models.BigIntegerField(default=0, help_text="Raised by each job that waits for the proxies.")

    class Meta:
        default_permissions = ("change",)

    def __str__(self) -> str:
        return "the proxy's secret"


class Proxy(models.Model):
    """A Traefik that polls. All of them share one secret, so they are told apart by where they are."""

    address = models.CharField(max_length=64)
    confirm_port = models.PositiveIntegerField(help_text="Where it can be asked what it has applied. 0: nowhere.")
    revision = models.BigIntegerField(help_text="The last that it fetched.")
    revision_time = models.DateTimeField(help_text="When it first fetched that.")
    last_time = models.DateTimeField("last fetched")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["address", "confirm_port"], name="gateway_proxy_once")]

    def __str__(self) -> str:
        return f"the proxy at {self.address}" + (f", port {self.confirm_port}" if self.confirm_port else "")
