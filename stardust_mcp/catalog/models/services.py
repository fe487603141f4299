from django.core.validators import MaxValueValidator, RegexValidator
from django.db import models

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import GrantType, Level, Scope
from stardust_mcp.catalog.models.instances import RuntimeRecord
from stardust_mcp.core.fields import LinesField
from stardust_mcp.core.models import Named
from stardust_mcp.fleet.models import Project

MAX_WEIGHT = 1000
validate_service_name = RegexValidator(
    r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\Z", "A service's name is up to 100 letters, digits, dots, dashes and _."
)


class Service(Resource, Named):
    resource_type = "service"
    grant_paths = {GrantType.PROJECT: "project_id"}

    name = models.CharField(max_length=100, validators=[validate_service_name])
    project = models.ForeignKey(
        Project, models.CASCADE, related_name="services", help_text="Only this project's apps can provide it."
    )
    enable = models.BooleanField("enabled", default=True, help_text="A disabled service resolves to nothing.")
    private = models.BooleanField(default=False, help_text="Hidden from tokens and apps outside its project.")
    remark = models.TextField(blank=True)
    create_time = models.DateTimeField("created", auto_now_add=True)

    class Meta(Named.Meta):
        pass


class ServiceProvider(RuntimeRecord):
    """`enable` and `weight_override` are an operator's. Nothing that an app or the platform reports touches them."""

    SET_BY_OPERATOR = models.Q(enable=False) | models.Q(weight_override__isnull=False)

    resource_type = "service"

    service = models.ForeignKey(Service, models.CASCADE, related_name="providers")
    address = models.CharField(max_length=500, blank=True)
    enable = models.BooleanField("enabled", default=True, help_text="Switch it off to take it out of rotation.")
    healthy = models.BooleanField(default=True)
    weight = models.PositiveSmallIntegerField("reported weight", default=1, validators=[MaxValueValidator(MAX_WEIGHT)])
    weight_override = models.PositiveSmallIntegerField(
        null=True,
        blank=True,
        validators=[MaxValueValidator(MAX_WEIGHT)],
        help_text="Holds whatever weight the app reports, and 0 drains it. Empty: the reported weight.",
    )
    scope = models.CharField(max_length=100, blank=True)
    tags = LinesField(default=list, blank=True)

    class Meta:
        verbose_name = "provider"
        constraints = [
            models.UniqueConstraint(
                fields=["service", "app", "client"], condition=models.Q(install=None), name="catalog_one_provider"
            )
        ]

    def __str__(self) -> str:
        return self.client

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        granted = super().covered_by(scope, level)
        return granted | models.Q(service__private=False) if level == Level.READ else granted

    @property
    def effective_weight(self) -> int:
        return self.weight if self.weight_override is None else self.weight_override

    @property
    def state(self) -> str:
        """Load the row through `services.with_state`."""
        return str(vars(self)["current_state"])
