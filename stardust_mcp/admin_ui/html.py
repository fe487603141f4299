"""Pieces of HTML. Whatever is passed in stays text, unless it is another such piece.

Apart from `ui`, because template tags use them, and the theme loads all tags while `ui` imports it.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince, timeuntil

from stardust_mcp.admin_ui import rights
from stardust_mcp.core.text import visible

M = TypeVar("M", bound=Model)

_WORDS = {
    "success": "ok online active enabled on done success succeeded approved healthy recovered published passed",
    "danger": "failed error offline denied alarming unhealthy rollback_failed revert_failed critical shell off",
    "warning": "held timeout expired invalid pending interrupted rolled_back reverted stale degraded warning "
    "staged operate inconclusive",
    "info": "running reverting open ready submitted building deploying used read",
}
_BEYOND_PLAIN = re.compile(r"[^\n -~]+")
_SPELLED = re.compile(r"(?:⟨U\+\w+⟩)+")
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-B]|[=>78])")
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk", "#": "hunk"}
_TONES = {word: tone for tone, words in _WORDS.items() for word in words.split()}


def badge(status: object, tone: str = "") -> SafeString:
    """Common status words have their tone. Others are grey, or as told: success, danger, warning or info."""
    tone = tone or _TONES.get(str(status).lower(), "plain")
    return format_html('<span class="sd-badge sd-{}">{}</span>', tone, str(status).replace("_", " "))


def pre(text: object) -> SafeString:
    """A block of output, with hidden and control characters spelled out."""
    readable = "\t".join(map(visible, str(text).replace("\r\n", "\n").split("\t")))
    # A browser drops the first newline of a <pre>.
    return format_html('<pre class="sd-pre">\n{}</pre>', readable) if readable else SafeString("-")


def output(text: str) -> SafeString:
    """What a program printed, without its colours, and scrolled to its end."""
    plain = re.sub(r"\r+\n?", "\n", _TERMINAL_CODE.sub("", text))
    return format_html('<div class="sd-output">{}</div>', pre(plain)) if plain else SafeString("-")


def exactly(text: str) -> SafeString:
    """A block for someone who must judge every character: nothing scrolls away, and the hidden ones stand out."""
    return SafeString(f'<pre class="sd-pre sd-exact">\n{_escaped_and_marked(text)}</pre>')


def diff(text: str) -> SafeString:
    """A unified diff in colour. As with `exactly`, long lines wrap and hidden characters stand out."""
    lines = ""
    for line in text.removesuffix("\n").split("\n"):
        shown = "\t".join(map(_escaped_and_marked, line.split("\t")))
        lines += f'<span class="sd-{_DIFF_LINES.get(line[:1], "context")}">{shown}\n</span>'
    return SafeString(f'<pre class="sd-pre sd-exact sd-diff">{lines}</pre>' if text else "-")


def _escaped_and_marked(text: str) -> str:
    def mark(run: re.Match[str]) -> str:
        return _SPELLED.sub(r"<mark>\g<0></mark>", visible(run[0]))

    return _BEYOND_PLAIN.sub(mark, escape(text))


def code(text: object, limit: int = 80) -> SafeString:
    """One line of it, for a list."""
    line = " ".join(str(text)[: limit + 1].split("\n"))
    shown = visible(line[:limit]) + ("…" if len(line) > limit else "")
    return format_html('<code class="sd-code">{}</code>', shown) if shown else SafeString("-")


def copyable(text: str) -> SafeString:
    return render_to_string("ui/copyable.html", {"text": text})


def link(row: Model | None, text: object = None) -> SafeString:
    """To the row's page, if it has one that the person may open. A member is not told another project's names."""
    if row is None:
        return SafeString("-")
    request, model = rights.current_request.get(), type(row)
    model_admin: Any = admin.site.get_model_admin(model) if admin.site.is_registered(model) else None
    if model_admin and model_admin.has_view_permission(request, row):
        url = reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])
        return format_html('<a class="sd-link" href="{}">{}</a>', url, text or row)
    if model_admin and not rights.principal_of(request).permissions:
        return format_html('<span class="sd-muted">{} {}</span>', row._meta.verbose_name, row.pk)
    return format_html("{}", text or row)


def visible_rows(request: HttpRequest, model: type[M]) -> QuerySet[M]:
    """What the person would find in the model's list."""
    model_admin: Any = admin.site.get_model_admin(model)
    rows: QuerySet[M] = model_admin.permitted(request, "view")
    return rows


def ago(moment: datetime | None, never: str = "-") -> SafeString:
    """As in "5 minutes ago" or "in 2 days", with the exact time on hover."""
    if moment is None:
        return format_html("{}", never)
    seconds = round((timezone.now() - moment).total_seconds())
    span = f"{abs(seconds)} s" if abs(seconds) < 60 else (timesince if seconds > 0 else timeuntil)(moment, depth=1)
    return format_html(
        '<time class="sd-time" datetime="{}" title="{}">{}</time>',
        moment.isoformat(),
        f"{timezone.localtime(moment):%Y-%m-%d %H:%M:%S %Z}",
        f"{span} ago" if seconds >= 0 else f"in {span}",
    )


def table(headings: Sequence[str], rows: Iterable[Iterable[object]], empty: str = "None.") -> SafeString:
    return render_to_string("ui/table.html", {"headings": headings, "rows": list(rows), "empty": empty})
