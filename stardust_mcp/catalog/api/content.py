"""Reading bodies, within the same limits as /mcp."""

from collections.abc import Iterable, Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework.exceptions import APIException, ParseError
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from stardust_mcp.protocol import jsontext


class TooLarge(APIException):
    status_code = 413


def read_body(request: Request) -> bytes:
    limit = settings.STARDUST_MAX_BODY_BYTES
    if int(request.META.get("CONTENT_LENGTH") or 0) > limit:
        raise TooLarge(f"The body is larger than {limit} bytes (STARDUST_MAX_BODY_BYTES).")
    return request.body


class BoundedJSONParser(BaseParser):
    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        assert parser_context
        try:
            data = jsontext.loads(read_body(parser_context["request"]).decode("utf-8-sig"))
        except ValueError as error:
            raise ParseError(f"The body is not JSON in UTF-8: {error}.") from None
        if jsontext.is_deeper_than(limit := settings.STARDUST_MAX_JSON_DEPTH, data):
            raise ParseError(f"The body is nested more than {limit} levels deep (STARDUST_MAX_JSON_DEPTH).")
        return data


class IgnoreAccept(DefaultContentNegotiation):
    """Each endpoint has one form of reply, which serves a client better than a 406."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
