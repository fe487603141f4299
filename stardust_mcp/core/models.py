from collections.abc import Collection
from typing import Any, Self
from unicodedata import normalize

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.core.id_sets import PLATFORM


class Named(models.Model):
    """A row that people and agents refer to by a name, which is unique whatever its letter case."""

    name = models.CharField(
        max_length=100, validators=[RegexValidator(r"[\x00-\x1f\x7f]", "Use one line.", inverse_match=True)]
    )

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="%(app_label)s_%(class)s_name", violation_error_message="This name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        self.name = self.name and normalize("NFC", self.name)  # macOS may write é as e and an accent
        super().clean_fields(exclude)

    @staticmethod
    def called(name: str) -> models.Q:
        return Named.called_as_stored(models.Value(Named.as_stored(name)))

    @staticmethod
    def as_stored(name: str) -> str:
        return normalize("NFC", name.strip())

    @staticmethod
    def called_as_stored(name: Any) -> models.Q:
        return models.Q(models.lookups.Exact(Lower("name"), Lower(name)))

    @classmethod
    def by_name(cls, name: str) -> Self:
        row = cls._default_manager.filter(cls.called(name)).first()
        if row is None:
            raise ValidationError(f"There is no {cls._meta.verbose_name} named {name!r}.")
        return row


class Leased(models.Model):
    """A row of work that one worker holds at a time. A lease that is not renewed runs out, and frees the row."""

    lease_holder = models.CharField(max_length=32, blank=True, editable=False)
    lease_until = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True

    def while_held(self) -> models.QuerySet[Self]:
        """This row, as long as the lease is ours. Write through it, so that a worker presumed dead changes nothing."""
        return type(self)._default_manager.filter(pk=self.pk, lease_holder=self.lease_holder)


class Chore(Leased):
    """When a piece of upkeep is due next, and how it last went."""

    name = models.CharField(max_length=100, unique=True)
    due_at = models.DateTimeField(default=timezone.now)
    done_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name


class SecretsStamp(models.Model):
    """One row, which changes whenever the values to be masked do."""

    stamp = models.CharField(max_length=16)

    def __str__(self) -> str:
        return self.stamp


class RetiredKey(models.Model):
    """A former secret key. `core.key_history` reads and writes these."""

    key_id = models.CharField(max_length=16, unique=True)
    record = models.TextField(help_text="The key and the last audit link that it vouches for, under the current key.")
    makes_digests = models.BooleanField(help_text="Until no approval or job is open.")
    retire_time = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key_id


def validate_apprise_url(url: str) -> None:
    import apprise  # slow to import, and only the worker sends

    if apprise.Apprise.instantiate(url) is None:
        if hint := {"http": "json://", "https": "jsons://"}.get(url.partition("://")[0].lower()):
            raise ValidationError(f"For a plain webhook, start the URL with {hint} instead. It is then sent JSON.")
        raise ValidationError("Apprise does not know this URL. Its documentation lists the services and their forms.")


class Receiver(Named):
    """Where notifications of approvals and alarms go."""

    url = EncryptedTextField(
        "URL", validators=[validate_apprise_url], help_text="An Apprise URL, such as slack://…, mailto://… or json://…"
    )
    enable = models.BooleanField("enabled", default=True)
    project = models.ForeignKey(
        "fleet.Project",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="It hears only of this project. Empty: of everything.",
    )

    class Meta(Named.Meta):
        verbose_name = "notification receiver"

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.pk:  # what waits was meant for an enabled receiver of the project that it had
            waiting = Notification.objects.filter(receiver=self)
            (waiting.exclude(receiver__project=self.project_id) if self.enable else waiting).delete()
        super().save(*args, **kwargs)

    @property
    def project_ids(self) -> set[int]:
        return {self.project_id or PLATFORM}


class Notification(Leased):
    """One message for one receiver. The row goes once it is delivered."""

    receiver = models.ForeignKey(Receiver, models.CASCADE)
    title = models.CharField(max_length=200)
    body = models.TextField()
    attempts = models.PositiveSmallIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now, null=True, db_index=True, help_text="Empty once given up.")
    create_time = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.title
