"""One of five hosts behaves differently. Find the line of config, and make it like the others."""

from tests.file_edits.hosts import ETC, PATH, etc_of

CONFIG = "".join(f"option_{n} = on\n" for n in range(200)) + "pool_size = 20\ndb_password = s3cr3t-of-the-shop\n"


def test_the_line_that_differs_is_found_and_made_like_the_others(on_call, ssh_nodes):
    nodes = ssh_nodes(5, tags=["web"], writable_paths=[{"path": ETC, "reload": "touch reloaded"}])
    for node in nodes:
        (etc_of(node) / "app.conf").write_text(CONFIG.replace("= 20", "= 2") if node is nodes[3] else CONFIG)
    agent = on_call(level="operate")

    usual, odd = agent.invoke("node_compare", tag="web", path=PATH)["groups"]
    assert (len(usual["node_ids"]), odd["node_ids"]) == (4, [nodes[3].pk])
    theirs, its_own = (line[1:] for line in odd["diff"].splitlines()[2:] if line[0] in "+-")
    edits = [{"old": its_own, "new": theirs}]
    fixed = agent.invoke("file_edit", node_ids=odd["node_ids"], path=PATH, edits=edits, timeout=120)

    assert (its_own, fixed["status"]) == ("pool_size = 2", "succeeded")
    assert len(agent.invoke("node_compare", tag="web", path=PATH)["groups"]) == 1
    assert (etc_of(nodes[3]) / "app.conf").read_text() == CONFIG
    assert [(node.sshd.home / "reloaded").exists() for node in nodes] == [False, False, False, True, False]
    assert "s3cr3t" not in str([odd, fixed])
