"""Short forms of what these tests do again and again."""

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.releases import versions
from tests.releases.archive_files import tar
from tests.support.shop import SERVER

AWKWARD = 'it\'s "so" $HOME `id` $(id) \\ \\\n%s é\r\n# no comment\n\n'


def upload(shop, edition, sick_on=()):
    """A version of the shop without a build."""
    sick_ports = " ".join(str(install.port) for install in sick_on)
    return versions.upload(
        SYSTEM, shop.deploy, tar(("server.py", SERVER), ("edition", edition), ("sick-ports", sick_ports))
    )


def roll_out(agent, **params):
    return agent.invoke("deploy_rollout", **{"deploy_id": "checkout", "timeout": 120} | params)


def control(agent, verb, **params):
    return agent.invoke(f"app_{verb}", **{"app_id": "checkout", "timeout": 120} | params)


def finish(agent, job):
    return agent.invoke("job_get", job_id=job["job_id"], timeout=120)


def ended(agent, run_id):
    return agent.invoke("pipeline_get_run", run_id=run_id, timeout=120)


def publish(agent, **configs):
    return agent.invoke("config_set", app_id="checkout", configs=configs, publish=True)


def steps(job):
    return [(step["step_type"], step["node_name"], step["status"]) for step in job["steps"]]


def reported(agent, *keys):
    """What the database says of each target."""
    records = agent.invoke("deploy_list_nodes", deploy_id="checkout")["records"]
    return [tuple(record[key] for key in keys or ("version", "state")) for record in records]
