from axes.models import AccessAttempt
from django.conf import settings
from django.db import models
from django.utils import timezone


class WrongCode(models.Model):
    """Counts against the user, from whichever address it came. It goes with its attempt, so unlocking removes it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    attempt = models.ForeignKey(AccessAttempt, models.CASCADE, related_name="+")
    time = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"A wrong code at {self.time:%Y-%m-%d %H:%M}"
