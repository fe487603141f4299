from django.http import HttpResponseBase
from django.utils.http import parse_etags
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from stardust_mcp.catalog.api.authentication import app_of
from stardust_mcp.catalog.api.polling import LongPollView
from stardust_mcp.catalog.api.serializers import Shape, Waiting
from stardust_mcp.configs import published
from stardust_mcp.configs.models import NEW_CONFIG_VERSION
from stardust_mcp.core.waiting import Condition


class ConfigQuery(Waiting):
    scope = serializers.CharField(max_length=64, default="", allow_blank=True, help_text="Its values win.")


class PublishedConfig(Shape):
    version = serializers.IntegerField(help_text="0 until something is published.")
    configs = serializers.DictField(child=serializers.CharField(), help_text="With secrets in clear.")


class ConfigView(LongPollView):
    @extend_schema(
        operation_id="config_pull",
        parameters=[ConfigQuery, OpenApiParameter("If-None-Match", str, OpenApiParameter.HEADER)],
        responses={200: PublishedConfig, 304: None},
    )
    def get(self, request: Request) -> HttpResponseBase:
        """The published config. With the last ETag and `wait`, the answer comes when a new version does."""
        app, query = app_of(request), ConfigQuery.read(request.query_params)
        held = {etag.removeprefix("W/") for etag in parse_etags(request.headers.get("If-None-Match", ""))}

        def etag(version: int) -> str:
            return f'"{app.pk}-{version}"'

        def respond() -> Response:
            if (current := etag(published.latest_number(app))) in held:
                return Response(status=304, headers={"ETag": current, "Cache-Control": "no-store"})
            environment = published.environment(app, query["scope"])
            headers = {"ETag": etag(environment.version), "Cache-Control": "no-store"}
            return Response({"version": environment.version, "configs": environment.variables}, headers=headers)

        is_new = Condition(lambda: etag(published.latest_number(app)) not in held, [NEW_CONFIG_VERSION.topic(app.pk)])
        return self.long_poll(is_new, query["wait"], respond)
