"""Scoped querysets against a plain statement of the rules."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stardust_mcp.access import principal
from stardust_mcp.access.models import Grant
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App
from stardust_mcp.fleet.models import Node, Project
from tests.support import rows
from tests.support.agent import Agent

GRANTS = st.lists(
    st.tuples(
        st.sampled_from(["project", "node", "app"]),
        st.sampled_from(["all", "deleted", 0, 1, 2]),
        st.sampled_from(Level),
        st.booleans(),
    ),
    max_size=5,
)


def level_on(row, grants):
    """The highest enabled grant on the row itself, on its project, or on all of either type."""
    names = {(row.resource_type, row.pk), (row.resource_type, 0), ("project", 0)}
    if not isinstance(row, Project):
        names.add(("project", row.project_id))
    return max((g.level for g in grants if g.enable and (g.resource_type, g.resource_id) in names), default=0)


@pytest.mark.slow
def test_restrict_follows_the_rules(db):
    projects = [rows.project(f"p{number}") for number in range(3)]
    things = {
        "project": projects,
        "node": [rows.local_node(f"n{number}", project=projects[number // 2]) for number in range(3)],
        "app": [rows.app(f"a{number}", project=projects[2 - number // 2]) for number in range(3)],
    }
    token = Agent().token

    @settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(GRANTS)
    def check(drawn):
        Grant.objects.all()._raw_delete("default")
        grants = Grant.objects.bulk_create(
            Grant(
                token=token,
                resource_type=kind,
                resource_id={"all": 0, "deleted": 10**9}[which] if isinstance(which, str) else things[kind][which].pk,
                level=level,
                enable=enable,
            )
            for kind, which, level, enable in drawn
        )
        scope = principal.for_token(token.pk).scope
        for model in (Project, Node, App):
            for level in Level:
                expected = [row for row in things[model.resource_type] if level_on(row, grants) >= level]
                assert list(model.restrict(scope, level).order_by("pk")) == expected

    check()


def test_a_grant_on_a_deleted_node_never_covers_a_new_one(db):
    node = rows.local_node()
    agent = Agent(node)
    node.delete()
    rows.local_node("newcomer")
    assert agent.invoke("node_search", keyword="")["total"] == 0
