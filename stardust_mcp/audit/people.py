"""Records logins, logouts, refused pages, and what the command line does to users."""

from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in, user_logged_out, user_login_failed
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest

from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder, record_change
from stardust_mcp.core.actor import Actor, ActorKind, current_actor
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.core.masking import MASK
from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.protocol.tools import DataResult


def record_refused_page(request: HttpRequest) -> None:
    recorder = _recorder(request, request.user, "admin_page")
    recorder.arguments = {"method": request.method, "path": request.path}
    recorder.record_failure(Forbidden("The user has no right to this page."))


def record_refused_login(request: HttpRequest, user: User, details: dict[str, str], reason: str) -> None:
    """For someone who has proved who they are. A stranger's `user` is unsaved."""
    recorder = _recorder(request, user, "login")
    recorder.arguments = details
    recorder.record_failure(Forbidden(reason))


@receiver([user_logged_in, user_logged_out])
def record_login_or_logout(signal: object, request: HttpRequest, user: User | None, **_: Any) -> None:
    if user:
        _recorder(request, user, "login" if signal is user_logged_in else "logout").record_result(DataResult({}))


def record_second_factor(request: HttpRequest, user: User, details: dict[str, str], refusal: str = "") -> None:
    recorder = _recorder(request, user, "mfa_verify")
    recorder.arguments = details
    if refusal:
        recorder.record_failure(Forbidden(refusal))
    else:
        recorder.record_result(DataResult({}))


@receiver(user_login_failed)
def count_failed_login(request: HttpRequest | None = None, **_: Any) -> None:
    count_failure(caller_address(request) if request else "", "A login to the admin failed.")


@receiver(post_save, sender=User)
def record_user_from_command_line(instance: User, created: bool, **_: Any) -> None:
    """The admin records its own forms."""
    actor, has_new_password = current_actor(), vars(instance).get("_password") is not None
    if actor.kind == ActorKind.COMMAND_LINE and (created or has_new_password):
        details = {"name": instance.username, "is_superuser": instance.is_superuser, "password": MASK}
        record_change(actor, "user_create" if created else "user_change", details, [instance])


def _recorder(request: HttpRequest, user: Any, action: str) -> AuditRecorder:
    origin = {"caller_ip": caller_address(request), "user_agent": request.headers.get("User-Agent", "")}
    recorder = AuditRecorder(Actor(ActorKind.USER, user.get_username(), user.pk), Kind.SESSION, None, **origin)
    recorder.note_action(action)
    recorder.note_rows([user] if user.pk else [])
    return recorder
