"""Every URL, link and form of the admin, as each role of one team. No page is listed or asked what it needs."""

import re
from collections import deque
from itertools import product, zip_longest
from urllib.parse import parse_qs, urlsplit

import pytest
from django.apps import apps

from stardust_mcp.fleet.models import Health
from stardust_mcp.protocol.failures import Forbidden
from tests.admin.pages import admin_routes, model_at, paths_of
from tests.admin.teams import OWN_MARK, ROLES, Teams, last_ids
from tests.support.listener import Listener
from tests.support.world import MARK

ROUTES = list(admin_routes())
pytestmark = pytest.mark.timeout(900)  # a walk is some thousand requests
slow = pytest.mark.slow
# The role that may most is walked every time.
EVERYONE = pytest.mark.parametrize(
    "role", [role if role == "admin" else pytest.param(role, marks=slow) for role in (*ROLES, "outsider")]
)
MEMBERS = pytest.mark.parametrize("role", ROLES)


@pytest.fixture
def teams(db, sshd):
    with Listener(lambda _heard: "") as receiver:
        yield Teams(sshd, f"json://127.0.0.1:{receiver.port}")


@pytest.fixture
def refusals(monkeypatch):
    """The message of each Forbidden so far, which a page may show in place of a 403."""
    messages, init = set(), Forbidden.__init__

    def note(self, message, **details):
        if self.kind == "forbidden":
            messages.add(message)
        init(self, message, **details)

    monkeypatch.setattr(Forbidden, "__init__", note)
    return messages


def faults_in(answer, teams, *asked):
    """What the answer shows or did that it must not. It may repeat what was `asked`."""
    text = answer.without(*asked) if asked else answer.text
    their_ids = rf"\b{teams.their_id // 1000}\d\d\d\b"
    shown = re.search(rf".{{0,60}}{MARK}.{{0,30}}", text) if MARK in text else None
    linked = [url for url in re.findall(r'href="([^"]*)"', text) if is_foreign(url, their_ids, teams)]
    return [
        *([f"shows {shown[0].strip()!r}"] if shown else []),
        *(f"links to {url}" for url in linked[:1]),
        *(f"changed {row}" for row in answer.trespasses),
    ]


def is_foreign(url, their_ids, teams):
    found = re.search(their_ids, url)
    model = found and model_at(url)
    return model and (model._meta.concrete_model, int(found[0])) in teams.foreign_rows


def compare(send, theirs, missing, teams):
    """The faults of `send(theirs)`, which must also answer as `send(missing)` does."""
    answer, other = send(theirs), send(missing)
    faults = faults_in(answer, teams, theirs)
    texts = (re.sub(r"\b\d{7,}\b", "…", each.without(theirs, missing)) for each in (answer, other))  # a new row's id
    lines = zip_longest(*(text.splitlines() for text in texts), fillvalue="")
    if not faults and (differing := next((pair for pair in lines if pair[0] != pair[1]), None)):
        faults.append(f"answers {differing[0].strip()[:150]!r}, but {differing[1].strip()[:150]!r} for a missing one")
    return faults


def own_paths(teams, each_model=1):
    ids = last_ids(teams.ours.rows, each_model)
    return [path for route in ROUTES for path in paths_of(route, ids, teams.ours.world.values)]


def opened(visitor, paths):
    return [answer for answer in map(visitor.get, paths) if answer.status == 200]


def assert_none(faults):
    assert not faults, "\n".join(faults)


def walk_foreign_ids(teams, visitor, ids):
    faults = []
    theirs = {name: value for name, value in teams.theirs.world.values.items() if isinstance(name, str)}
    for route, method in product(ROUTES, ("get", "post")):
        if route.parameters in ([], ["app_label"]):
            continue
        for path in paths_of(route, ids, theirs):
            asked = next(part for part in reversed(path.split("/")) if re.search(r"\d", part))
            missing = str(teams.missing_id).rjust(len(asked), "f") if len(asked) > 10 else teams.missing_id
            before, _, after = path.rpartition(asked)

            def send(value, method=method, before=before, after=after):
                return visitor.send(method, f"{before}{value}{after}", {"post": "yes"} if method == "post" else None)

            faults += [f"{method} {path} {fault}" for fault in compare(send, asked, missing, teams)]
    return faults


def later_ids(teams):
    """Of the rows that came after their team's: the platform's, and those that span both teams."""
    later = teams.foreign_rows - teams.theirs.rows
    return last_ids({(model, pk) for model, pk in later if isinstance(pk, int) and pk >= teams.their_id}, 2)


@EVERYONE
def test_their_id_in_a_path_answers_like_a_missing_one(teams, role):
    assert_none(walk_foreign_ids(teams, teams.visitor(role), last_ids(teams.theirs.rows, 1)))


@slow
@pytest.mark.parametrize("role", ["approver", "admin"])
def test_so_do_the_ids_of_the_platforms_rows_and_of_those_that_span_both_teams(teams, role):
    assert_none(walk_foreign_ids(teams, teams.visitor(role), later_ids(teams)))


def is_refusal(answer, refusals):
    return (
        answer.status >= 400
        or "/login/" in answer.location
        or any("Perhaps it was deleted" in message for message in answer.messages)
        or any(refusal in message for refusal in refusals for message in [*answer.messages, answer.body])
    )


def query_of(url):
    return {key: values[0] for key, values in parse_qs(urlsplit(url).query).items() if not key.startswith("_")}


def shape(url):
    """Links of one shape are followed once: a list for each set of filters."""
    path, query = urlsplit(url).path, query_of(url)
    if model_at(path) and path.count("/") == 4:
        return path, frozenset(query.keys() - {"o"})
    return path, frozenset(query.items())


def crawl(teams, visitor, refusals):
    """Opens every URL with our ids and follows the links. Also sends every form as it is shown."""
    faults, answers, sent = [], {}, set()
    queue = deque((path, None) for path in own_paths(teams))
    while queue:
        url, shown_on = queue.popleft()
        key = shape(url)
        if is_new := key not in answers:
            answers[key] = visitor.get(url)
        answer = answers[key]
        if shown_on and not is_new and answer.url != url and is_refusal(answer, refusals):
            answers[key], is_new = (answer := visitor.get(url)), True  # the one that refused had another id
        if shown_on and is_refusal(answer, refusals) and (key, "dead") not in sent:
            sent.add((key, "dead"))
            faults.append(f"{shown_on} links to {url}, which refuses")
        if not is_new:
            continue
        faults += [f"get {url} {fault}" for fault in faults_in(answer, teams)]
        if answer.status == 302 and not is_refusal(answer, refusals):
            queue.append((answer.location, shown_on))
        if answer.status != 200:
            continue
        queue += [(link, url) for link in answer.page.links if not link.startswith("/static/")]
        for form in answer.page.forms:
            if form.method == "get":
                queue.append((form.url, url))
            elif form.has_button and (target := urlsplit(form.url).path) not in sent:
                sent.add(target)
                reply = visitor.send("post", form.url, form.data)
                faults += [f"post {form.url} {fault}" for fault in faults_in(reply, teams)]
                if is_refusal(reply, refusals) and "logout" not in target:
                    faults.append(f"{url} has a form for {form.url}, which refuses: {reply.status} {reply.messages}")
    return faults, answers.values()


@slow
@pytest.mark.parametrize("role", [*ROLES, "outsider"])
def test_no_page_shows_the_other_team_and_no_link_or_form_refuses(teams, refusals, role):
    faults, answers = crawl(teams, teams.visitor(role), refusals)

    assert_none(faults)
    showing_ours = {
        model_at(each.url) for each in answers if f"{OWN_MARK}-project" in each.body or f"{OWN_MARK}-app" in each.body
    }
    assert not showing_ours if role == "outsider" else len(showing_ours) > 10


@slow
@pytest.mark.parametrize("role", [*ROLES, "outsider"])
def test_a_post_to_any_url_leaves_the_other_team_alone_and_a_viewer_changes_nothing(teams, role):
    visitor, faults = teams.visitor(role, keeps_audit=True), []

    for path in own_paths(teams, each_model=2):
        answer = visitor.send("post", path, {"post": "yes"})
        faults += [f"post {path} {fault}" for fault in faults_in(answer, teams)]
        observed = {Health} if role == "viewer" else set()  # a viewer may ask for a probe, which only reads the node
        if role in ("viewer", "outsider") and {model for model, _ in answer.changed} - observed:
            faults.append(f"post {path} changed {answer.changed}")
    for answer in opened(visitor, [route.template for route in ROUTES if not route.parameters]):
        faults += [f"then {answer.url} {fault}" for fault in faults_in(answer, teams)]  # the audit has grown

    assert_none(faults)


def walk_autocompletion(teams, visitor):
    faults = []
    for model in apps.get_models():
        for field in model._meta.get_fields():
            if field.is_relation and field.concrete:
                asked = {"app_label": model._meta.app_label, "model_name": model._meta.model_name}
                answer = visitor.get("/admin/autocomplete/", asked | {"field_name": field.name})
                faults += [f"autocomplete of {field} {fault}" for fault in faults_in(answer, teams)]
    return faults


@EVERYONE
def test_autocompletion_offers_nothing_of_theirs(teams, role):
    assert_none(walk_autocompletion(teams, teams.visitor(role)))


def walk_queries(teams, visitor):
    """The queries are those of each model's keys, and those that the page offers to a superuser."""
    faults, superuser = [], teams.visitor("superuser")
    names = {"": MARK[:-1], "node": f"{MARK}-node", "token": f"{MARK}-token", "project": f"{MARK}-project"}
    for answer in opened(visitor, [route.template for route in ROUTES if not route.parameters]):
        url, model, full = answer.url, model_at(answer.url), superuser.get(answer.url).page
        offered = {key for link in full.links if urlsplit(link).path == url for key in query_of(link).keys() - {"o"}}
        searches = [form for form in full.forms if form.method == "get" and urlsplit(form.url).path == url]
        typed = {name for form in searches for name in form.typed}
        keys = offered | {name for form in searches for name in form.choices}
        if model and url.count("/") == 4:
            keys |= {"pk", *(f"{field.name}__pk" for field in model._meta.concrete_fields if field.is_relation)}
        probes = [(key, teams.their_id, teams.missing_id) for key in keys]
        for key in typed | (keys & names.keys()):
            name = names.get(key, names[""])
            probes.append((key, name, name.replace(MARK[:-1], "quux")))
        for key, theirs, missing in probes:
            found = compare(lambda value, key=key, url=url: visitor.get(url, {key: value}), theirs, missing, teams)
            faults += [f"{url}?{key}={theirs} {fault}" for fault in found]
    return faults


@slow
@MEMBERS
def test_filters_searches_and_look_ups_find_nothing_of_theirs(teams, role):
    assert_none(walk_queries(teams, teams.visitor(role)))


def filled_in(form, forms):
    """The form's data as it is, with one more row in each inline, and with each bulk action."""
    data = dict(form.data)
    if form.url.endswith("/add/"):
        like = next((each for each in forms if re.fullmatch(rf"{form.url[:-4]}\d+/change/", each.url)), form)
        data |= {name: value for name, value in like.data.items() if name in data and "-" not in name}
        data |= {"name": "a-new-row"}
    picked = [name for name, values in form.choices.items() if all(re.fullmatch(r"\d*", value) for value in values)]
    picked = [name for name in picked if not re.search("_FORMS$|^initial-|^select_across$", name)]
    if actions := [name for name in form.choices.get("action", ()) if name]:
        for action, across in product(actions, "01"):
            yield data | {"action": action, "select_across": across, "post": "yes"}, ["_selected_action"]
        return
    yield data, [name for name in picked if "__prefix__" not in name]
    for prefix in {name.partition("-__prefix__")[0] for name in data if "-__prefix__" in name}:
        number = data[f"{prefix}-TOTAL_FORMS"]
        row = {name.replace("__prefix__", number): value for name, value in data.items() if name.startswith(prefix)}
        row |= {
            name.replace("__prefix__", number): values[-1]
            for name, values in form.choices.items()
            if name.startswith(f"{prefix}-__prefix__") and values and name not in picked and name in data
        }
        fields = [name.replace("__prefix__", number) for name in picked if name.startswith(f"{prefix}-__prefix__")]
        yield data | row | {f"{prefix}-TOTAL_FORMS": int(number) + 1}, fields


def walk_forms(teams, visitor):
    """Also sends the fields that only a superuser is shown."""
    faults, paths = [], own_paths(teams)
    shown = {each.url: each for each in opened(visitor, paths)}
    full = opened(teams.visitor("superuser"), shown)
    forms = {}
    for answer in [*full, *shown.values()]:
        for form in answer.page.forms:
            if form.method == "post":
                known = forms.setdefault(form.url, form)
                known.data, known.choices = known.data | form.data, known.choices | form.choices
    for form in forms.values():
        for data, fields in filled_in(form, forms.values()):
            for name in fields:

                def send(value, url=form.url, data=data, name=name):
                    return visitor.send("post", url, data | {name: value})

                if data.get("select_across") == "1":
                    found = faults_in(send(teams.their_id), teams, teams.their_id)
                else:
                    found = compare(send, teams.their_id, teams.missing_id, teams)
                faults += [f"post {form.url} {data.get('action', '')} with their {name} {fault}" for fault in found]
    return faults


@slow
@MEMBERS
def test_their_id_in_a_form_an_inline_or_a_bulk_action_answers_like_a_missing_one(teams, role):
    assert_none(walk_forms(teams, teams.visitor(role)))


@slow
def test_each_walk_finds_the_other_team_for_a_superuser(teams, refusals):
    """Or the silence above might be that of a walk that sees nothing."""
    superuser, ids = teams.visitor("superuser"), last_ids(teams.theirs.rows, 1)

    def places(faults, kind):
        return {model_at(re.search(r"/admin/\S*", fault)[0]) for fault in faults if f" {kind} " in fault}

    listed = {route.model for route in ROUTES if route.template.endswith("/change/")}
    with_rows = {model for model in listed if ids[model] or later_ids(teams)[model]}
    assert {model for model in listed - with_rows if not hasattr(model, "load")} == set()
    by_path = walk_foreign_ids(teams, superuser, ids)
    assert places(by_path, "shows") >= {model for model in listed if ids[model]}
    assert len(places(by_path, "changed")) > 8
    crawled = crawl(teams, superuser, refusals)[0]
    assert places(crawled, "shows") >= with_rows
    assert_none([fault for fault in crawled if "which refuses" in fault])
    assert walk_autocompletion(teams, superuser)
    assert len(places(walk_queries(teams, superuser), "shows")) > 10
    assert len(places(walk_forms(teams, superuser), "changed")) > 6
