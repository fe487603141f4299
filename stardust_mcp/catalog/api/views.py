from django.conf import settings
from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from stardust_mcp.catalog import commands, heartbeats, services
from stardust_mcp.catalog.api import serializers as shapes
from stardust_mcp.catalog.api.authentication import app_of
from stardust_mcp.catalog.api.polling import LongPollView
from stardust_mcp.catalog.resource_types import describe_resolution
from stardust_mcp.core.addresses import caller_address


class HeartbeatView(APIView):
    @extend_schema(operation_id="instance_heartbeat", request=shapes.Heartbeat, responses=shapes.Heard)
    def post(self, request: Request) -> Response:
        """Keeps an instance online, and with it the services that it registered."""
        facts = shapes.Heartbeat.read(request.data)
        instance = heartbeats.heartbeat(app_of(request), seen_at=caller_address(request), **facts)
        provided = heartbeats.provided_by(instance)
        return Response({"id": instance.pk, "ttl": settings.STARDUST_INSTANCE_TTL, "services": provided})


class LeaveView(APIView):
    @extend_schema(operation_id="instance_leave", request=shapes.Client, responses={204: None})
    def post(self, request: Request) -> Response:
        """Takes an instance offline at once, with its services. Call it on shutdown."""
        heartbeats.leave(app_of(request), **shapes.Client.read(request.data))
        return Response(status=204)


class RegisterView(APIView):
    @extend_schema(operation_id="service_register", request=shapes.Registration, responses=shapes.Renewed)
    def post(self, request: Request) -> Response:
        """Offers a service, or renews the offer. A name that another project has used is refused."""
        provider = heartbeats.register(app_of(request), **shapes.Registration.read(request.data))
        return Response({"id": provider.pk, "ttl": settings.STARDUST_INSTANCE_TTL})


class UnregisterView(APIView):
    @extend_schema(operation_id="service_unregister", request=shapes.Provided, responses={204: None})
    def post(self, request: Request) -> Response:
        """Withdraws an offer, if there is one."""
        heartbeats.unregister(app_of(request), **shapes.Provided.read(request.data))
        return Response(status=204)


class ResolveView(APIView):
    @extend_schema(operation_id="service_resolve", parameters=[shapes.ServiceQuery], responses=shapes.Resolution)
    def get(self, request: Request) -> Response:
        """The enabled, healthy providers of a service. A private one resolves only within its project."""
        query = shapes.ServiceQuery.read(request.query_params)
        name = query.pop("service_name")
        visible = services.visible_to(app_of(request))
        return Response(describe_resolution(name, services.resolve(name, visible, **query)))


class PollView(LongPollView):
    @extend_schema(operation_id="command_poll", request=shapes.Poll, responses=shapes.Orders)
    def post(self, request: Request) -> HttpResponseBase:
        """Fetches the instance's commands, each only once. A poll counts as a heartbeat."""
        app, poll = app_of(request), shapes.Poll.read(request.data)
        client, wait = poll["client"], poll["wait"]
        heartbeats.heartbeat(app, client, seen_at=caller_address(request), polls_for=wait)

        def respond() -> Response:
            return Response(shapes.Orders({"commands": commands.hand_out(app, client)}).data)

        return self.long_poll(commands.any_ready(app, client), wait, respond)


class ReplyView(APIView):
    @extend_schema(operation_id="command_reply", request=shapes.Reply, responses={204: None})
    def post(self, request: Request, command_id: int) -> Response:
        """Ends a command that a poll fetched."""
        commands.answer(app_of(request), command_id, **shapes.Reply.read(request.data))
        return Response(status=204)
