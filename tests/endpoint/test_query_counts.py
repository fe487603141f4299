"""No list takes a query for each of its rows, and the commonest call takes a known few."""

from contextlib import suppress
from uuid import uuid4

import pytest
from django.db import IntegrityError, models, transaction

from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.models import Health, Node
from tests.support import rows
from tests.support.agent import Agent
from tests.support.queries import counted_queries
from tests.support.world import MARK, World

LISTS = {name: action for name, action in registry.actions.items() if "page" in action.input_schema["properties"]}


def multiply(world):
    """Three more like each row, told apart by whichever field will do."""
    nodes = [rows.local_node(f"{MARK}-{number}", project=world[Node].project) for number in range(3)]
    Health.objects.update(status="online", last_active=Health.objects.get(node=world[Node]).last_active)
    for model in world.rows.keys() - {Node}:
        names = {field.name: field for field in model._meta.concrete_fields}
        for step, node in enumerate(nodes, 1):
            copy = model._base_manager.get(pk=world[model].pk)
            copy.pk = None
            for name in names.keys() & {"name", "client", "key", "trace_id"}:
                setattr(copy, name, f"{MARK}{uuid4().hex[:8]}")
            if "node" in names:
                copy.node = node
            if isinstance(names.get("number"), models.IntegerField):
                copy.number += step
            with suppress(IntegrityError), transaction.atomic():
                copy.save()


@pytest.mark.parametrize("name", LISTS)
def test_a_longer_list_takes_no_more_queries(db, name):
    world = World(Agent.with_everything(rate=0))

    def measure():
        with counted_queries() as queries:
            listed = world.owner.invoke(name, **world.params(LISTS[name]))["records"]
        return len(listed), len(queries)

    measure()
    few, queries = measure()
    multiply(world)
    measure()
    many, later_queries = measure()

    assert (many > few, later_queries) == (True, queries)


def test_get_resource_reads_the_token_counts_the_call_reads_the_node_and_writes_the_audit(db):
    node = rows.local_node()
    agent = Agent(node)
    agent.tool("get_resource", resource_type="node", resource_id=node.pk)

    with counted_queries() as queries:
        agent.tool("get_resource", resource_type="node", resource_id=node.pk)

    assert len(queries) == 4
