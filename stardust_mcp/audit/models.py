from django.db import models


class Outcome(models.TextChoices):
    OK = "ok", "ok"
    FAILED = "failed", "failed"
    DENIED = "denied", "denied"
    INVALID = "invalid", "invalid"
    TIMEOUT = "timeout", "timeout"
    UNKNOWN = "unknown", "unknown"


class Kind(models.TextChoices):
    CALL = "call", "tool call"
    END = "end", "end of a command or job"
    CHANGE = "change", "change by a person"
    AUTHENTICATION = "authentication", "failed authentication"
    SESSION = "session", "login, logout or refused page"


class Entry(models.Model):
    """One record. `audit.writer` alone writes these; `audit.record.Record` has the same fields."""

    ref = models.CharField(max_length=40, unique=True, help_text="Makes a replayed write land only once.")
    kind = models.CharField(max_length=16, choices=Kind)
    time = models.DateTimeField(db_index=True)
    actor_kind = models.CharField(max_length=16)
    actor_name = models.CharField("who", max_length=200)
    token_id = models.BigIntegerField(null=True)
    tool = models.CharField(max_length=200)
    action = models.CharField(max_length=200)
    caller_ip = models.CharField("address", max_length=200)
    user_agent = models.CharField(max_length=200)
    client_name = models.CharField("client", max_length=200)
    arguments = models.TextField()
    full_arguments = models.TextField(help_text="Kept for a call that changes something, when `arguments` is cut.")
    resources = models.TextField(help_text="type:id of each, between spaces.")
    outcome = models.CharField(max_length=8, choices=Outcome)
    error = models.TextField()
    duration_ms = models.IntegerField("duration (ms)")
    exit_code = models.IntegerField(null=True)
    output = models.TextField()
    approver = models.CharField(max_length=200)
    open_until = models.DateTimeField(null=True, help_text="Set while the outcome is still awaited.")
    version = models.PositiveSmallIntegerField(db_default=1, help_text="Which columns the signature covers.")
    projects = models.TextField(db_default="", help_text="The ids of those that it concerns, which decide who sees it.")
    names = models.TextField(db_default="", help_text="What the resources were called at the time.")
    held = models.BooleanField(db_default=False, help_text="Denied only in that it waits for an approval.")
    window_id = models.BigIntegerField(null=True, help_text="The access window that spared it an approval.")
    signature = models.CharField(max_length=64)
    sequence = models.BigIntegerField(null=True, unique=True, help_text="The place in the chain, once sealed.")
    seal = models.CharField(max_length=64, db_default="")

    class Meta:
        verbose_name = "audit entry"
        verbose_name_plural = "audit"
        indexes = [models.Index(fields=["token_id", "id"], name="audit_entry_by_token")]

    def __str__(self) -> str:
        return f"#{self.pk} {self.action or self.tool}"

    @property
    def success(self) -> bool:
        return self.outcome == Outcome.OK

    @property
    def shown_outcome(self) -> str:
        """For people, who need to tell a call that waits for them from one that was refused."""
        return "held" if self.held else self.outcome


class Anchor(models.Model):
    """One row: the last link that pruning removed, from which the rest of the chain verifies."""

    sequence = models.BigIntegerField()
    seal = models.CharField(max_length=64)
    signature = models.CharField(max_length=64)
    entry_id = models.BigIntegerField(null=True, help_text="That link's row, after which an export can still resume.")

    def __str__(self) -> str:
        return f"{self.sequence}:{self.seal}"


class FailedAttempts(models.Model):
    """Failed authentications of one minute, until the worker turns them into an entry."""

    minute = models.DateTimeField()
    address = models.CharField(max_length=64)
    reason = models.CharField(max_length=200)
    count = models.PositiveIntegerField(default=1)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["minute", "address", "reason"], name="audit_attempts_once")]

    def __str__(self) -> str:
        return f"{self.count} from {self.address}"
