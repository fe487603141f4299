"""An app cannot reach its dependency. Tell a closed port from an expired certificate."""

from tests.support.listener import closed_port
from tests.support.tls import Authority


def test_a_closed_port_is_told_from_an_expired_certificate(on_call, ssh_nodes, tmp_path):
    authority = Authority(tmp_path)
    ssh_nodes(1, sshd={"env": {"CURL_CA_BUNDLE": authority.bundle}})
    agent = on_call()

    with authority.server(lambda _: "ok", days_left=-3) as payments, authority.server(lambda _: "ok") as stock:
        closed = agent.invoke("node_check", node_id="web-1", url=f"https://localhost:{closed_port()}/health")
        expired = agent.invoke("node_check", node_id="web-1", url=f"{payments.url}/health")
        healthy = agent.invoke("node_check", node_id="web-1", url=f"{stock.url}/health")

    assert (closed["ok"], closed["failed_stage"], closed["certificate"]) == (False, "tcp", None)
    assert (expired["ok"], expired["failed_stage"]) == (False, "tls")
    assert f"expired at {expired['certificate']['not_after']}" in expired["message"]
    assert (expired["certificate"]["names"], expired["certificate"]["days_left"]) == (["localhost"], -3)
    assert (healthy["ok"], healthy["status"], healthy["certificate"]["expired"]) == (True, 200, False)
