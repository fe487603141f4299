"""Every refusal as a status and a JSON object with a `detail`."""

import logging
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from django.db import InterfaceError, OperationalError
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.views import exception_handler

from stardust_mcp.protocol.failures import Busy, Failure, Forbidden, InvalidParams, NotFound

_STATUSES = {InvalidParams.kind: 400, Forbidden.kind: 403, NotFound.kind: 404, Busy.kind: 429}
_RETRY = {"Retry-After": "5"}

log = logging.getLogger(__name__)


def respond(error: Exception, context: dict[str, Any]) -> Response | None:
    match error:
        case Failure():
            headers = _RETRY if isinstance(error, Busy) else None
            return Response({"detail": error.message}, _STATUSES.get(error.kind, 409), headers=headers)
        case ValidationError():
            return Response({"detail": " ".join(_complaints(error.detail))}, 400)
        case ModelValidationError():
            return Response({"detail": " ".join(error.messages)}, 400)
        case OperationalError() | InterfaceError():
            log.error("A request to the app API was refused, since the database failed: %s", error)
            return Response({"detail": "The server's database is unavailable."}, 503, headers=_RETRY)
    return exception_handler(error, context)


def _complaints(detail: object, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            yield from _complaints(inner, field if name == api_settings.NON_FIELD_ERRORS_KEY else f"{field}.{name}")
    elif isinstance(detail, list):
        for inner in detail:
            yield from _complaints(inner, field)
    else:
        yield f"{field[1:]}: {detail}" if field else str(detail)
