"""The WSGI application, for another server than `serve`. Under it, every waiting caller holds a thread."""

import io
import os
from collections.abc import Iterable
from contextlib import suppress
from wsgiref.types import InputStream, StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from stardust_mcp.server.uploads import is_upload

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "stardust_mcp.settings")
_django = get_wsgi_application()

_CHUNK = 256 * 1024


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    stream = environ["wsgi.input"]
    # Django reads a chunked body as empty. One byte past the limit is enough for the views to refuse it.
    if "HTTP_TRANSFER_ENCODING" in environ and environ.get("wsgi.input_terminated") and not is_upload(environ):
        body = stream.read(settings.STARDUST_MAX_BODY_BYTES + 1)
        environ["wsgi.input"] = io.BytesIO(body)
        environ["CONTENT_LENGTH"] = str(len(body))
    response = _django(environ, start_response)
    if getattr(response, "status_code", None) == 413 and environ.get("wsgi.input_terminated"):
        announced = int(environ.get("CONTENT_LENGTH") or 0)
        _discard(stream, at_most=4 * settings.STARDUST_MAX_BODY_BYTES, announced=announced)
    return response


def _discard(stream: InputStream, *, at_most: int, announced: int) -> None:
    """Most clients read no reply until they have sent everything, and would see a broken pipe instead of the limit."""
    if announced <= at_most:
        with suppress(OSError):  # one that has stopped sending
            for _ in range(at_most // _CHUNK + 1):
                if not stream.read(_CHUNK):
                    return
