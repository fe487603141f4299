"""Short ways to write the JSON Schema of an action's parameters. A plain dict does as well."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings

Schema = dict[str, Any]


def params(*required: str, **properties: Schema) -> Schema:
    """`params("node_id", node_id=ref("node"), path=text("A folder"))`: the required names first, then all."""
    schema: Schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def paged(*required: str, **properties: Schema) -> Schema:
    """As `params`, for an action that returns `call.page(...)`."""
    page = integer("From 1", default=1, minimum=1, maximum=1_000_000)
    size = integer(f"At most {settings.STARDUST_MAX_PAGE_SIZE}", default=settings.STARDUST_PAGE_SIZE, minimum=1)
    return params(*required, **properties, page=page, page_size=size)


def text(description: str, **keywords: Any) -> Schema:
    return {"type": "string", "description": description, "maxLength": 1000, **keywords}


def integer(description: str, **keywords: Any) -> Schema:
    return {"type": "integer", "description": description, **keywords}


def boolean(description: str, **keywords: Any) -> Schema:
    return {"type": "boolean", "description": description, **keywords}


def choice(description: str, values: Iterable[str], **keywords: Any) -> Schema:
    return {"type": "string", "description": description, "enum": [str(value) for value in values], **keywords}


def ref(what: str) -> Schema:
    """The id of a row that has a name. With a `Need` for the field, the exact name is accepted too."""
    return integer(f"Id or exact name of the {what}")


def keyword(fields: str) -> Schema:
    return text(f"Part of the {fields}, in any letter case", maxLength=200)


def shell_code(description: str, **keywords: Any) -> Schema:
    return text(description, **{"maxLength": 128 * 1024, **keywords})


def timeout(default: int, description: str = "Seconds to wait for the end", minimum: int = 0) -> Schema:
    """Name the parameter `timeout`, and the call's deadline grows with it."""
    return integer(description, default=default, minimum=minimum, maximum=settings.STARDUST_MAX_TIMEOUT)


def expire(default: int) -> Schema:
    return integer("Seconds until it is given up, or killed", default=default, minimum=1, maximum=7 * 24 * 3600)


def max_bytes() -> Schema:
    default = settings.STARDUST_OUTPUT_BYTES
    return integer("Most bytes of output", default=default, minimum=1024, maximum=max(default, 4 * 1024 * 1024))
