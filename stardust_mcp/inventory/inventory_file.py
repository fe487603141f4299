"""Reading an inventory. Every scalar stays text, so that `no`, `010` and `1.10` mean what their field makes of them."""

import json
from pathlib import Path
from typing import Any

import yaml

from stardust_mcp.core.text import storable
from stardust_mcp.protocol.failures import Failed

MAX_BYTES = 16 * 1024 * 1024
MAX_VALUES = 2_000_000  # counted after aliases are expanded

_MERGE = "tag:yaml.org,2002:merge"
_HINTS = {
    "cannot start any token": (
        " Indent with spaces, not tabs; remove any ``` fence; and quote a value that starts with @, % or `."
    ),
    "found unexpected ':'": " Inside [ ] or { }, put quotes around a URL.",
}


class _TextLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in ("tag:yaml.org,2002:null", _MERGE)]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Failed(f"{path} is larger than {MAX_BYTES} bytes, the limit for an inventory.")
    return parse(content, str(path), is_json=path.suffix.lower() == ".json")


def parse(content: bytes, source: str, *, is_json: bool = False) -> Any:
    """`source` names the text in messages."""
    try:
        if is_json:
            document = json.loads(content, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
        else:
            document = yaml.load(content, _TextLoader)
        return _as_text(document, iter(range(MAX_VALUES)))
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((hint for problem, hint in _HINTS.items() if problem in str(error.problem)), "")
        raise Failed(f"{source}{where}: {error.problem}.{hint}") from None
    except (yaml.reader.ReaderError, UnicodeDecodeError):
        raise Failed(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise Failed(f"{source}: {explain_json(error)}.") from None
    except ValueError as error:
        raise Failed(f"{source}: {error}.") from None
    except (RecursionError, StopIteration):
        raise Failed(f"{source} nests too deeply, or holds more than {MAX_VALUES} values.") from None


def explain_json(error: json.JSONDecodeError) -> str:
    if error.doc.startswith(("//", "/*", "#"), error.pos):
        return f"line {error.lineno} has a comment, which JSON does not allow"
    return str(error)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"{key!r} is given twice")
        mapping[key] = value
    return mapping


def _as_text(value: Any, budget: Any) -> Any:
    next(budget)
    if isinstance(value, dict):
        return {str(key): _as_text(item, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item, budget) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    if value is not None and storable(str(value)) != str(value):
        raise ValueError(f"{str(value)[:40]!r} holds a NUL or half a character")
    return None if value is None else str(value)
