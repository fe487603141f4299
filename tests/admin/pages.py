"""The admin as a browser meets it: its URLs, and the links and forms of a page."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from html.parser import HTMLParser
from urllib.parse import urlencode, urljoin

from django.apps import apps
from django.urls import URLResolver, get_resolver

_PARAMETER = re.compile(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>")
_FETCHED = ("href", "hx-get", "data-ajax--url")
_POSTED = ("hx-post", "data-step", "formaction")


@dataclass(frozen=True)
class Route:
    template: str  # such as /admin/fleet/node/{object_id}/change/

    @property
    def parameters(self):
        return re.findall(r"{(\w+)}", self.template)

    @cached_property
    def model(self):
        return model_at(self.template)


@cache
def _models_by_path():
    return {f"/admin/{model._meta.app_label}/{model._meta.model_name}/": model for model in apps.get_models()}


def model_at(path):
    """The model under whose URLs the path lies, if any."""
    return _models_by_path().get("/".join(path.split("/")[:4]) + "/")


def admin_routes(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        own = _PARAMETER.sub(lambda found: f"{{{found[1] or found[2]}}}", str(entry.pattern)).strip("^$")
        if isinstance(entry, URLResolver):
            yield from admin_routes(entry, prefix + own)
        elif (prefix + own).startswith("/admin/"):
            yield Route(prefix + own)


def paths_of(route, rows, values):
    """The route's paths for the given ids by model. `values` has the parameters that are not a row's id."""
    if not route.parameters:
        return [route.template]
    if route.parameters == ["app_label"]:
        return [route.template.format(app_label=each.label) for each in apps.get_app_configs()]
    if route.parameters == ["url"]:  # Django's catch-all
        return []
    if "content_type_id" in route.parameters:
        types = apps.get_model("contenttypes.ContentType").objects
        return [
            route.template.format(content_type_id=types.get_for_model(model).pk, object_id=pk)
            for model, ids in rows.items()
            if hasattr(model, "get_absolute_url")
            for pk in ids
        ]
    if not {"object_id", "id"} & set(route.parameters):
        return [route.template.format(**values)]
    return [route.template.format(**values | {"object_id": pk, "id": pk}) for pk in rows.get(route.model, ())]


@dataclass
class Form:
    url: str = ""
    method: str = "get"
    has_button: bool = False
    data: dict = field(default_factory=dict)  # what a browser would send if nothing were touched
    choices: dict = field(default_factory=dict)  # by each field that is picked or hidden, not typed: the values offered
    typed: list = field(default_factory=list)


class Page(HTMLParser):
    def __init__(self, url, html):
        super().__init__()
        self.url, self.links, self._forms = url, [], {}
        self._form = self._select = self._textarea = None
        self.feed(html)
        self.forms = [form for form in self._forms.values() if form.url.startswith("/")]

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if "data-app-label" in given and "data-ajax--url" in given:  # Django's script adds these
            asked = {key: given[f"data-{key.replace('_', '-')}"] for key in ("app_label", "model_name", "field_name")}
            given["data-ajax--url"] += f"?{urlencode(asked)}"
        for name in _FETCHED:
            if given.get(name) and tag != "link" and (url := self._resolve(given[name])).startswith("/"):
                self.links.append(url)
        for name in _POSTED:
            if name == "formaction" and given.get(name) and self._form.method == "get":
                self.links.append(self._resolve(given[name]))
            elif given.get(name):
                self._forms[len(self._forms)] = Form(self._resolve(given[name]), "post", has_button=True)
        form = self._forms.setdefault(given["form"], Form()) if given.get("form") else self._form
        if form and given.get("type", "submit" if tag == "button" else "") == "submit":
            form.has_button = True
        elif tag == "form":
            self._form = self._forms.setdefault(given.get("id") or len(self._forms), Form())
            self._form.url, self._form.method = self._resolve(given.get("action")), given.get("method", "get").lower()
        elif tag == "option" and self._select:
            form, name, is_multiple = self._select
            form.choices[name].append(value := given.get("value") or "")
            if is_multiple and "selected" in given:
                form.data.setdefault(name, []).append(value)
            elif not is_multiple and ("selected" in given or name not in form.data):
                form.data[name] = value
        elif form and tag in ("input", "select", "textarea") and given.get("name") and "disabled" not in given:
            self._add_field(form, tag if tag != "input" else given.get("type", "text"), given["name"], given)

    def _add_field(self, form, kind, name, given):
        value = given.get("value") or ""
        if kind == "select":
            self._select, form.choices[name] = (form, name, "multiple" in given), []
        elif kind in ("checkbox", "radio", "hidden"):
            value = value or ("" if kind == "hidden" else "on")
            form.choices.setdefault(name, []).append(value)
            if kind == "hidden" or "checked" in given:
                form.data[name] = value
        elif kind != "file":
            form.data[name] = value
            form.typed.append(name)
            self._textarea = (form, name) if kind == "textarea" else None

    def handle_data(self, data):
        if self._textarea:
            form, name = self._textarea
            form.data[name] += data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag in ("form", "select", "textarea"):
            setattr(self, f"_{tag}", None)

    def _resolve(self, target):
        return urljoin(self.url, target or "").partition("#")[0]


def form_in(reply, url, action=None):
    """The data that a browser would send from the page at `url`, with the form that posts to `action` or to itself."""
    return next(form.data for form in Page(url, reply.text).forms if (form.url, form.method) == (action or url, "post"))


def open_form(client, url, action=None):
    return form_in(client.get(url), url, action)
