"""Every URL and link of the admin, as each role of one team. No page is listed or asked what it needs."""

import re
from collections import deque
from itertools import product
from urllib.parse import urlsplit

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Health
from stardust_mcp.protocol.failures import Forbidden
from tests.admin.pages import model_at, paths_of
from tests.admin.teams import OWN_MARK, ROLES, last_ids
from tests.admin.walks import (
    EVERYONE,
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

pytestmark = pytest.mark.timeout(900)  # a walk is some thousand requests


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
    body = "" if model_at(answer.url) is Entry else answer.body  # the audit lists earlier refusals
    return (
        answer.status >= 400
        or "/login/" in answer.location
        or any("Perhaps it was deleted" in message for message in answer.messages)
        or any(refusal in message for refusal in refusals for message in [*answer.messages, body])
    )


def shape(url):
    """Links of one shape are followed once: a list for each set of filters."""
    path, query = urlsplit(url).path, query_of(url)
    if model_at(path) and path.count("/") == 4:
        return path, frozenset(query.keys() - {"o"})
    return path, frozenset(query.items())


def is_followed(link, teams):
    """The audit rows of the walk's own requests are undone as it goes, and may be gone before their turn comes."""
    entry = re.match(r"/admin/audit/entry/(\d+)/", link)
    return int(entry[1]) in teams.start.rows[Entry] if entry else not link.startswith("/static/")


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
        queue += [(link, url) for link in answer.page.links if is_followed(link, teams)]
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


@slow
def test_both_walks_find_the_other_team_for_a_superuser(teams, refusals):
    """Or the silence above might be that of a walk that sees nothing."""
    superuser, ids = teams.visitor("superuser"), last_ids(teams.theirs.rows, 1)
    listed = {route.model for route in ROUTES if route.template.endswith("/change/")}
    with_rows = {model for model in listed if ids[model] or later_ids(teams)[model]}
    assert {model for model in listed - with_rows if not hasattr(model, "load")} == set()

    by_path = walk_foreign_ids(teams, superuser, ids)
    crawled = crawl(teams, superuser, refusals)[0]

    assert places(by_path, "shows") >= {model for model in listed if ids[model]}
    assert len(places(by_path, "changed")) > 8
    assert places(crawled, "shows") >= with_rows
    assert_none([fault for fault in crawled if "which refuses" in fault])
