"""What the walks through the admin count as a fault."""

import re
from itertools import zip_longest
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.admin.pages import admin_routes, model_at, paths_of
from tests.admin.teams import ROLES, last_ids
from tests.support.world import MARK

ROUTES = list(admin_routes())
slow = pytest.mark.slow
# The role that may most is walked every time.
EVERYONE = pytest.mark.parametrize(
    "role", [role if role == "admin" else pytest.param(role, marks=slow) for role in (*ROLES, "outsider")]
)
MEMBERS = pytest.mark.parametrize("role", ROLES)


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


def query_of(url):
    return {key: values[0] for key, values in parse_qs(urlsplit(url).query).items() if not key.startswith("_")}


def model_of(fault):
    return model_at(re.search(r"/admin/\S*", fault)[0])


def places(faults, kind):
    return {model_of(fault) for fault in faults if f" {kind} " in fault}
