"""What the API takes and gives."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.core.validators import RegexValidator
from rest_framework import serializers

from stardust_mcp.catalog.models.services import MAX_WEIGHT, validate_service_name
from stardust_mcp.catalog.services import split_tags
from stardust_mcp.fleet.models import Command

MAX_WAIT = 25  # below the 30 s after which proxies and HTTP clients tend to give up

_ONE_LINE = RegexValidator(r"[\x00-\x1f\x7f]", "Use one line.", inverse_match=True)
_ADDRESS = re.compile(r"([a-z][a-z0-9+.-]*://)?([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?(/[\w.~%/+=:,-]*)?", re.I | re.A)


def _line(max_length: int, help_text: str, **options: Any) -> serializers.CharField:
    return serializers.CharField(max_length=max_length, help_text=help_text, validators=[_ONE_LINE], **options)


def _optional_line(max_length: int, help_text: str) -> serializers.CharField:
    return _line(max_length, help_text, required=False, allow_blank=True)


def _validate_address(address: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        well_formed = _ADDRESS.fullmatch(address) and parts.port != 0 and (parts.scheme or parts.port)
    except ValueError:
        well_formed = False
    if not well_formed:
        raise serializers.ValidationError("Expected scheme://host[:port][/path] or host:port, without a password.")


class Shape(serializers.Serializer[Any]):
    @classmethod
    def read(cls, data: Any) -> dict[str, Any]:
        """Fields that it does not know are refused: a misspelt one would otherwise be lost without a word."""
        serializer = cls(data=data)
        serializer.is_valid(raise_exception=True)
        for name in data:
            if name not in serializer.fields:
                raise serializers.ValidationError(
                    f"Unknown field {name[:80]!r}. Known: {', '.join(serializer.fields)}."
                )
        return dict(serializer.validated_data)


class Waiting(Shape):
    wait = serializers.IntegerField(
        min_value=0, max_value=MAX_WAIT, default=0, help_text="Seconds to wait for a change."
    )


class Client(Shape):
    client = _line(255, "Names this instance among the app's others, such as host@port.")


class Heartbeat(Client):
    version = _optional_line(100, "The app's version.")
    ip = _optional_line(255, "Default: where the request comes from.")
    process_id = serializers.IntegerField(min_value=0, max_value=2**32, required=False, allow_null=True)


class Renewed(Shape):
    id = serializers.IntegerField()
    ttl = serializers.IntegerField(help_text="Seconds of silence until it expires. Renew at a third of it.")


class Heard(Renewed):
    services = serializers.ListField(
        child=serializers.CharField(), help_text="Those that it renewed. One that is missing must be registered again."
    )


class Provided(Client):
    service_name = serializers.CharField(validators=[validate_service_name])


class Registration(Provided):
    address = serializers.CharField(max_length=500, validators=[_validate_address], help_text="A URL, or host:port.")
    version = _optional_line(100, "For min_version.")
    scope = _optional_line(100, "Such as a region or an environment.")
    tag = _optional_line(500, "Tags, between commas.")
    weight = serializers.IntegerField(min_value=0, max_value=MAX_WEIGHT, required=False, help_text="At first: 1.")
    healthy = serializers.BooleanField(default=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "tag" in attrs:
            attrs["tags"] = split_tags(attrs.pop("tag"))
        return attrs


class ServiceQuery(Shape):
    service_name = _line(100, "In any letter case.")
    min_version = _optional_line(100, "Compared as a version: 1.10 is above 1.9.")
    tag = _optional_line(500, "Tags, between commas. A provider needs them all.")
    scope = _optional_line(100, "Only providers of this scope.")


class Resolved(Shape):
    service_name = serializers.CharField()
    client = serializers.CharField()
    version = serializers.CharField()
    address = serializers.CharField()
    scope = serializers.CharField()
    tag = serializers.CharField()
    weight = serializers.IntegerField()
    update_time = serializers.DateTimeField()


class Resolution(Shape):
    service_name = serializers.CharField()
    total = serializers.IntegerField()
    records = Resolved(many=True)


class Poll(Client, Waiting):
    pass


class Order(Shape):
    id = serializers.IntegerField()
    command = serializers.CharField()
    args = serializers.CharField()
    expire_time = serializers.DateTimeField()


class Orders(Shape):
    commands = Order(many=True)


class _Output(serializers.CharField):
    """What a program printed may hold anything. It is mended when it is stored, not refused."""

    def __init__(self) -> None:
        super().__init__(default="", allow_blank=True, trim_whitespace=False)
        self.validators = []


class Reply(Shape):
    status = serializers.ChoiceField([Command.Status.DONE.value, Command.Status.ERROR.value], default="done")
    reply = _Output()
