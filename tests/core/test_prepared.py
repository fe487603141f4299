"""A prepared queryset gives what the ORM gives, however the rows and the scope change in between."""

from datetime import timedelta
from unittest.mock import patch

import pytest
from django.db.models import Exists, OuterRef, Prefetch
from django.db.models.sql.compiler import SQLCompiler
from django.utils import timezone

from stardust_mcp.access import authorization
from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.prepared import prepared
from stardust_mcp.core.queries import any_field, containing, keyword_lookup
from stardust_mcp.fleet.models import Node, Project
from tests.support.agent import Agent
from tests.support.rows import local_node


@pytest.fixture
def projects(db):
    return [Project.objects.create(name=name) for name in ["100%", "a_b", "axb", "back\\slash", "Éclair", "%s ?"]]


def test_the_statement_is_built_once_and_the_rows_are_read_each_time(projects):
    builds = []

    @prepared
    def remark(*, pk):
        builds.append(pk)
        return Project.objects.filter(pk=pk).values_list("remark", flat=True)

    for number, project in enumerate(projects):
        Project.objects.filter(pk=project.pk).update(remark=f"remark {number}")
        assert remark(pk=project.pk) == [f"remark {number}"]
    assert len(builds) == 1


@pytest.mark.parametrize("keyword", ["%", "_", "\\", "éCL", "%s", "?", "A", "", "none"])
def test_a_keyword_as_a_parameter_finds_what_a_literal_one_does(projects, keyword):
    @prepared
    def named(lookup, *, value):
        return Project.objects.filter(any_field(["name"], lookup, value)).order_by("pk")

    lookup, value = keyword_lookup(keyword)
    expected = [each for each in projects if keyword.lower() in each.name.lower()]
    assert named(lookup, value=value) == list(Project.objects.filter(containing(keyword, "name")).order_by("pk"))
    assert named(lookup, value=value) == expected


def test_a_time_as_a_parameter(projects):
    @prepared
    def made_after(*, time):
        return Project.objects.filter(create_time__gt=time).order_by("pk")

    assert made_after(time=projects[-2].create_time) == projects[-1:]
    assert made_after(time=projects[0].create_time)[0].create_time == projects[1].create_time


@pytest.mark.parametrize(
    "build",
    [
        lambda: Project.objects.filter(create_time__lte=timezone.now()),
        lambda: Project.objects.filter(create_time__range=[timezone.now() - timedelta(1), timezone.now()]),
        lambda: Project.objects.filter(
            Exists(Project.objects.filter(pk=OuterRef("pk")).exclude(create_time__gt=timezone.now()))
        ),
        lambda: Project.objects.filter(pk__in=list(Project.objects.values_list("pk", flat=True))),
    ],
)
def test_a_queryset_that_depends_on_the_time_or_on_rows_is_not_kept(projects, build):
    rows = prepared(build)
    assert set(rows()) == set(projects)
    newer = Project.objects.create(name="newer")
    assert newer in rows()


@pytest.mark.parametrize(
    "nodes",
    [
        lambda _name: Node.objects.all(),
        lambda _name: Node.objects.filter(create_time__lte=timezone.now()),
        lambda name: Node.objects.exclude(name=name),
    ],
)
def test_what_is_prefetched_is_read_each_time(projects, nodes):
    @prepared
    def with_nodes(*, name):
        return Project.objects.filter(name=name).prefetch_related(Prefetch("nodes", nodes(name), to_attr="fetched"))

    assert with_nodes(name=projects[0].name)[0].fetched == []
    node = local_node(project=projects[0])
    assert with_nodes(name=projects[0].name)[0].fetched == [node]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("search_resources", {"keyword": "a"}), ("invoke_action", {"action_name": "recent_changes"})],
)
def test_a_repeated_read_of_many_tables_builds_no_sql(projects, tool, arguments):
    agent = Agent(projects[0])
    agent.tool(tool, **arguments)

    with patch.object(SQLCompiler, "as_sql", side_effect=AssertionError):
        assert "total" in agent.tool(tool, **arguments)


def test_each_scope_and_level_has_its_own_statement(projects):
    first, second = projects[:2]
    reader = Scope(frozenset([("project", first.pk, Level.READ)]))
    for reference in (first.pk, first.name):
        assert authorization.look_up(Scope.everything(SYSTEM), Project, reference, Level.READ) == first
        assert authorization.look_up(reader, Project, reference, Level.READ) == first
        assert authorization.look_up(reader, Project, reference, Level.OPERATE) is None
        assert authorization.look_up(Scope(frozenset()), Project, reference, Level.READ) is None
    assert authorization.look_up(reader, Project, second.pk, Level.READ) is None
    assert authorization.look_up(reader, Project, 2**63, Level.READ) is None


def test_a_parameter_is_never_read_as_a_field_name(projects):
    def not_kept(rows, _scope):
        return rows.filter(create_time__lte=timezone.now())

    scope = Scope.everything(SYSTEM)
    assert authorization.look_up(scope, Project, "name", Level.READ, not_kept) is None
    assert authorization.look_up(scope, Project, "AXB", Level.READ, not_kept) == projects[2]
