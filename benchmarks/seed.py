"""`python -m benchmarks.seed N` fills an empty installation: N nodes, N tokens and 100 N audit rows.

It prints what the measurement needs, as JSON.
"""

import json
import sys
from datetime import timedelta

import django

django.setup()

from django.db import transaction  # noqa: E402
from django.test import Client  # noqa: E402
from django.utils import timezone  # noqa: E402

from stardust_mcp.access.models import Grant, Token, Usage  # noqa: E402
from stardust_mcp.audit import writer  # noqa: E402
from stardust_mcp.audit.record import Record  # noqa: E402
from stardust_mcp.core.cli import migrate_if_needed  # noqa: E402
from stardust_mcp.dispatch import registry  # noqa: E402
from stardust_mcp.fleet.models import Health, Node, Project  # noqa: E402
from stardust_mcp.fleet.probes import probe_node  # noqa: E402
from stardust_mcp.server import first_run  # noqa: E402


def add_nodes(count: int) -> Project:
    """Each has the findings of one real probe."""
    project = Project.default()
    probe_node(Node.objects.create(name="node-0", project=project, kind="local"))
    found = {name: value for name, value in Health.objects.values().get().items() if name != "node_id"}
    nodes = Node.objects.bulk_create(Node(name=f"node-{n}", project=project, kind="local") for n in range(1, count))
    Health.objects.bulk_create((Health(node=node, **found) for node in nodes), batch_size=100)
    Health.objects.update(last_active=timezone.now() + timedelta(days=1))  # no worker runs to keep them fresh
    return project


def add_tokens(count: int, project: Project) -> list[str]:
    tokens = [Token(name=f"token-{n}", rate=0) for n in range(count)]
    secrets = [token.new_secret() for token in tokens]
    Token.objects.bulk_create(tokens)
    Usage.objects.bulk_create(Usage(token=token) for token in tokens)
    Grant.objects.bulk_create(Grant(token=token, resource_type="project", resource_id=project.pk) for token in tokens)
    return secrets


def add_audit(tokens: int) -> None:
    """Over 30 days. The first token made a tenth of the calls; the others share the rest."""
    rows, now = 100 * tokens, timezone.now()
    for n in range(rows):
        token = 0 if n % 10 == 0 else 1 + n % (tokens - 1)
        record = Record(
            time=now - timedelta(days=30) * (1 - n / rows),
            actor_kind="token",
            actor_name=f"token-{token}",
            token_id=token + 1,
            tool="invoke_action",
            action="node_diagnose",
            caller_ip="127.0.0.1",
            arguments=json.dumps({"action_name": "node_diagnose", "params": {"node_id": n % tokens + 1}}),
            resources=f" node:{n % tokens + 1} ",
            outcome="denied" if n % 49 == 0 else "ok",
        )
        writer.store(record)


def admin_session() -> str:
    client = Client()
    client.force_login(django.contrib.auth.get_user_model().objects.get(), "django.contrib.auth.backends.ModelBackend")
    return client.cookies["sessionid"].value


def list_actions() -> dict[str, dict[str, str]]:
    """Those that need no parent's id, each with its parameters."""
    schemas = {name: action.input_schema for name, action in registry.actions.items()}
    return {
        name: dict.fromkeys(schema.get("required", ()), "node-77")
        for name, schema in schemas.items()
        if "page" in schema["properties"] and set(schema.get("required", ())) <= {"keyword"}
    }


migrate_if_needed()
first_run.prepare(say=lambda _: None)
with transaction.atomic():
    secrets = add_tokens(int(sys.argv[1]), add_nodes(int(sys.argv[1])))
    add_audit(len(secrets))
print(json.dumps({"secrets": secrets[:2], "session": admin_session(), "lists": list_actions()}))
