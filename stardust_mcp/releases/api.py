"""PUT /api/v1/deploys/<name>/versions/<version>: an archive from CI."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.catalog.api.authentication import bearer_of, refusal
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.core.waiting import release_connection, waiting_slot
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases import upload_secrets, versions
from stardust_mcp.releases.models import DeploySet, Version
from stardust_mcp.releases.models.deploys import validate_version

STALL_SECONDS = 60
_CHUNK = 256 * 1024
_STATUSES: dict[type[Failure], int] = {versions.NameTaken: 409, versions.TooLarge: 413}


class UploadSecretAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, DeploySet]:
        assert request.parser_context
        if not (deploy := upload_secrets.find(request.parser_context["kwargs"]["name"], bearer_of(request))):
            raise refusal(
                caller_address(request),
                "This needs the set's latest secret from `stardust-mcp deploy issue-secret NAME`.",
            )
        return AnonymousUser(), deploy

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class _Scheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = UploadSecretAuthentication
    name = "uploadSecret"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "From `stardust-mcp deploy issue-secret NAME`."}


class UploadQuery(serializers.Serializer[Any]):
    commit = serializers.RegexField(
        r"^[0-9a-fA-F]{7,64}$",
        default="",
        allow_blank=True,
        help_text="The commit that it was built from.",
        error_messages={"invalid": "Give a commit's id, of 7 to 64 hexadecimal digits."},
    )


class _Upload(UploadQuery):
    version = serializers.CharField(max_length=64, trim_whitespace=False, validators=[validate_version])


class UploadedVersion(serializers.Serializer[Version]):
    version = serializers.CharField(source="name")
    size = serializers.IntegerField()
    hash = serializers.CharField(source="sha256", help_text="SHA-256 of what is stored. A zip is stored as a tar.gz.")
    commit_id = serializers.CharField()


class VersionUpload(APIView):
    authentication_classes = [UploadSecretAuthentication]
    permission_classes = []

    @extend_schema(
        operation_id="upload_version",
        tags=["releases"],
        parameters=[UploadQuery],
        request={"application/octet-stream": OpenApiTypes.BINARY},
        responses={
            201: OpenApiResponse(UploadedVersion, "It is stored."),
            200: OpenApiResponse(UploadedVersion, "These bytes were stored under this name before."),
            400: OpenApiResponse(description="The name or the commit is bad, or the body is no complete archive."),
            409: OpenApiResponse(description="Other bytes have this name."),
            413: OpenApiResponse(description="It is larger than STARDUST_MAX_ARCHIVE_BYTES."),
        },
    )
    def put(self, request: Request, name: str, version: str) -> Response:
        """Store a tar, tar.gz or zip archive as a version of a deploy set. It installs nothing."""
        deploy, given = request.auth, _Upload(data=request.query_params.dict() | {"version": version})
        assert isinstance(deploy, DeploySet)
        given.is_valid(raise_exception=True)
        actor, address = Actor(ActorKind.WEBHOOK, f"upload secret of {deploy}"), caller_address(request)
        try:
            deploy.check_gate(Level.OPERATE)
            with waiting_slot(f"upload-{deploy.pk}"), versions.spool() as archive:
                release_connection()
                _receive(request, archive)
                commit = given.validated_data["commit"].lower()
                stored, is_new = versions.upload_once(actor, deploy, archive.file, version, commit, address)
        except Failure as failure:
            _record_refusal(AuditRecorder(actor, Kind.CHANGE, caller_ip=address), deploy, version, failure)
            if not isinstance(failure, Failed):
                raise
            return Response({"detail": failure.message}, _STATUSES.get(type(failure), 400))
        return Response(UploadedVersion(stored).data, 201 if is_new else 200)


def _receive(request: Request, archive: versions.Spool) -> None:
    announced = int(request.META.get("CONTENT_LENGTH") or 0)
    versions.require_size(announced)
    # Django reads a chunked body as empty. The server has decoded it, and raises if its end is missing.
    body = request.META["wsgi.input"] if request.META.get("wsgi.input_terminated") else request
    with _giving_up_on_silence(request):
        while chunk := _read(body):
            archive.write(chunk)
    if archive.file.tell() < announced:
        raise Failed(f"The upload was cut off after {archive.file.tell()} of {announced} bytes.")
    if not archive.file.tell():
        raise Failed("The body is empty. Send the archive as the body, as `curl --upload-file` does.")


def _read(body: Any) -> bytes:
    try:
        return bytes(body.read(_CHUNK))
    except OSError:
        raise Failed(f"The upload was cut off, or stalled for {STALL_SECONDS} s.") from None


@contextmanager
def _giving_up_on_silence(request: Request) -> Iterator[None]:
    """A CI runner that vanishes closes no connection, and would keep a thread and its spool for good."""
    if (socket := request.META.get("gunicorn.socket")) is None:
        yield
        return
    before = socket.gettimeout()
    socket.settimeout(STALL_SECONDS)
    try:
        yield
    finally:
        socket.settimeout(before)


def _record_refusal(recorder: AuditRecorder, deploy: DeploySet, version: str, failure: Failure) -> None:
    recorder.note_action("deploy_upload")
    recorder.note_params({"version": version})
    recorder.note_rows([deploy])
    recorder.record_failure(failure)
