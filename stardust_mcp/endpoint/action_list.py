"""The tool list_actions: all of a token's actions, or some, in full or in one line each."""

import re
import textwrap
from typing import Any

from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.dispatch import registry, visible_actions
from stardust_mcp.dispatch.action import BaseAction
from stardust_mcp.dispatch.dispatcher import Caller
from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.sdk import Params

MAX_SUMMARY = 110


def list_actions(caller: Caller, _recorder: AuditRecorder, params: Params) -> dict[str, Any]:
    visible = visible_actions.callable_by(caller.principal)
    in_module = _in_module(visible, params.get("module", "").strip().lower())
    words = params.get("keyword", "").lower().replace(",", " ").split()
    actions, message = _matching(in_module, words)
    if not in_module:
        message = "This token's grants and its list of actions allow none. list_authorized_resources shows the grants."
    if not params.get("brief"):
        listed = [visible_actions.describe(action) for action in actions]
    else:
        listed = [{"name": action.name, "description": summary(action.description)} for action in actions]
        message = message or "For their parameters, pass names as keyword, without brief."
    return {"actions": listed} | ({"message": message} if message else {})


def summary(description: str) -> str:
    """The first sentence. A long one ends at its first colon or semicolon."""
    sentence = re.split(r"(?<=\.)\s", description.strip(), maxsplit=1)[0]
    if len(sentence) > MAX_SUMMARY:
        sentence = re.split(r"[:;]\s", sentence, maxsplit=1)[0]
    return textwrap.shorten(sentence.removesuffix("."), MAX_SUMMARY, placeholder="…")


def _in_module(actions: list[BaseAction[Any]], module: str) -> list[BaseAction[Any]]:
    modules = sorted({action.module for action in actions})
    if module and module not in modules and module not in registry.modules():
        message = f"There is no module {module!r}.{suggest(module, modules)} Modules: {', '.join(modules)}."
        raise InvalidParams(message, field="module")
    return [action for action in actions if module in ("", action.module)]


def _matching(actions: list[BaseAction[Any]], words: list[str]) -> tuple[list[BaseAction[Any]], str]:
    """The actions that the words name or, if they name none, those that have every word. And what was not found."""
    names = [action.name for action in actions]
    if named := [action for action in actions if action.name in words]:
        others = [word for word in words if word not in names]
        return named, " ".join(f"This token has no action {word!r}.{suggest(word, names)}" for word in others[:5])
    found = [each for each in actions if all(word in f"{each.name} {each.description}".lower() for word in words)]
    if found:
        return found, ""
    hint = suggest("_".join(words), names)
    return [], f"No action of this token has all of these words.{hint} brief=true, without keyword, lists them all."
