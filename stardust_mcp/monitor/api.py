"""Where apps and their tools send traces and alerts."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiResponse, extend_schema
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from stardust_mcp.catalog.api.authentication import AnySecret, app_of
from stardust_mcp.catalog.api.content import read_body
from stardust_mcp.core.text import storable
from stardust_mcp.monitor.alarms import alertmanager
from stardust_mcp.monitor.traces import otlp
from stardust_mcp.monitor.traces.ingest import ingest

MAX_ALERTS = 5000  # in one request


class Traces(APIView):
    permission_classes = [AnySecret]

    @extend_schema(
        operation_id="export_traces",
        tags=["monitoring"],
        request={otlp.PROTOBUF: OpenApiTypes.BINARY, otlp.JSON: OpenApiTypes.OBJECT},
        responses=OpenApiResponse(OpenApiTypes.OBJECT, "An ExportTraceServiceResponse, encoded like the request."),
    )
    def post(self, request: Request) -> HttpResponse:
        """OTLP/HTTP. As its specification says, an error is a google.rpc.Status."""
        spans = otlp.decode(read_body(request), self._media_type, request.headers.get("Content-Encoding", ""))
        return self._reply(ingest(app_of(request), spans))

    def handle_exception(self, exc: Exception) -> Any:
        usual = super().handle_exception(exc)
        reply = self._reply(Status(message=storable(str(usual.data["detail"]))), usual.status_code)
        for header in {"WWW-Authenticate", "Retry-After"} & set(usual.headers):
            reply[header] = usual[header]
        return reply

    @property
    def _media_type(self) -> str:
        return self.request.content_type.partition(";")[0].strip().lower()

    def _reply(self, message: Message, status: int = 200) -> HttpResponse:
        media_type = otlp.JSON if self._media_type == otlp.JSON else otlp.PROTOBUF
        return HttpResponse(otlp.encode(message, media_type), content_type=media_type, status=status)


class _AnyText(serializers.CharField):
    def run_validators(self, value: Any) -> None:
        """A NUL is replaced when it is stored, and must not cost the whole group."""


def _text_map(**options: Any) -> serializers.DictField:
    return serializers.DictField(child=_AnyText(allow_blank=True), **options)


class AlertSerializer(serializers.Serializer[Any]):
    status = serializers.ChoiceField(["firing", "resolved"])
    labels = _text_map()
    annotations = _text_map(default=dict, allow_null=True)
    startsAt = serializers.DateTimeField(default=None)


class AlertGroupSerializer(serializers.Serializer[Any]):
    alerts = serializers.ListField(child=AlertSerializer(), help_text=f"{MAX_ALERTS} at most.")

    def to_internal_value(self, data: Any) -> Any:
        # A max_length would be checked only after every item has been validated.
        if isinstance(data, dict) and isinstance(data.get("alerts"), list) and len(data["alerts"]) > MAX_ALERTS:
            raise serializers.ValidationError({"alerts": f"{MAX_ALERTS} at most. Set max_alerts in the receiver."})
        return super().to_internal_value(data)


class AlertReceiptSerializer(serializers.Serializer[Any]):
    firing = serializers.IntegerField()
    resolved = serializers.IntegerField()
    ignored = serializers.IntegerField(help_text=f"New alerts past the app's {alertmanager.MAX_OPEN} open ones.")


class AlertmanagerWebhook(APIView):
    permission_classes = [AnySecret]

    @extend_schema(
        operation_id="receive_alerts",
        tags=["monitoring"],
        request=AlertGroupSerializer,
        responses=AlertReceiptSerializer,
    )
    def post(self, request: Request) -> Response:
        """Alertmanager's webhook. Each alert becomes an alarm of the app."""
        group = AlertGroupSerializer(data=request.data)
        group.is_valid(raise_exception=True)
        alerts = [
            alertmanager.Alert(each["status"] == "firing", each["labels"], each["annotations"] or {}, each["startsAt"])
            for each in group.validated_data["alerts"]
        ]
        return Response(AlertReceiptSerializer(alertmanager.receive(app_of(request), alerts)).data)
