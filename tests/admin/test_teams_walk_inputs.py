"""The other team's ids and names in every filter, search and form of the admin, as each role of one team."""

import re
from itertools import accumulate, product
from urllib.parse import urlsplit

import pytest
from django.apps import apps

from tests.admin.pages import model_at
from tests.admin.walks import (
    EVERYONE,
    MEMBERS,
    ROUTES,
    assert_none,
    compare,
    faults_in,
    opened,
    own_paths,
    places,
    query_of,
    slow,
)
from tests.support.world import MARK

pytestmark = pytest.mark.timeout(900)  # a walk is some thousand requests


def walk_autocompletion(teams, visitor):
    for model in apps.get_models():
        for field in model._meta.get_fields():
            if field.is_relation and field.concrete:
                asked = {"app_label": model._meta.app_label, "model_name": model._meta.model_name}
                answer = visitor.get("/admin/autocomplete/", asked | {"field_name": field.name})
                yield from (f"{answer.url} for {field} {fault}" for fault in faults_in(answer, teams))


@EVERYONE
def test_autocompletion_offers_nothing_of_theirs(teams, role):
    assert_none(list(walk_autocompletion(teams, teams.visitor(role))))


def walk_queries(teams, visitor):
    """The queries are those of each model's keys, and those that the page offers to a superuser."""
    superuser = teams.visitor("superuser")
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
            yield from (f"{url}?{key}={theirs} {fault}" for fault in found)


@slow
@MEMBERS
def test_filters_searches_and_look_ups_find_nothing_of_theirs(teams, role):
    assert_none(list(walk_queries(teams, teams.visitor(role))))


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
    paths = own_paths(teams)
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
                yield from (f"post {form.url} {data.get('action', '')} with their {name} {fault}" for fault in found)


@slow
@MEMBERS
def test_their_id_in_a_form_an_inline_or_a_bulk_action_answers_like_a_missing_one(teams, role):
    assert_none(list(walk_forms(teams, teams.visitor(role))))


@slow
@pytest.mark.parametrize(
    ("walk", "kind", "models"),
    [(walk_autocompletion, "shows", 1), (walk_queries, "shows", 10), (walk_forms, "changed", 6)],
)
def test_each_walk_finds_the_other_team_for_a_superuser(teams, walk, kind, models):
    """Or the silence above might be that of a walk that sees nothing."""
    found = (places([fault], kind) for fault in walk(teams, teams.visitor("superuser")))

    assert any(len(so_far) >= models for so_far in accumulate(found, set.union))
