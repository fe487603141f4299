"""Change a real nginx's config on three nodes: a typo is refused, the right edit is served, and a revert undoes it."""

import subprocess
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

from tests.file_edits.hosts import ETC, etc_of
from tests.support.programs import eventually, free_port, require

MAIN = """pid nginx.pid;
error_log error.log;
events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    include etc/*;
}
"""
SITE = """server {{
    listen 127.0.0.1:{port};
    proxy_set_header Authorization "Bearer upstream-{port}-key";
    return 200 "old page";
}}
"""


@contextmanager
def nginx_on(node):
    home, port = node.sshd.home, free_port()
    (home / "nginx.conf").write_text(MAIN)
    (etc_of(node) / "site.conf").write_text(SITE.format(port=port))
    process = subprocess.Popen([require("nginx"), "-p", home, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off;"])
    try:
        yield port
    finally:
        process.terminate()
        process.wait()


def page_at(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=30) as reply:
        return reply.read().decode()


def test_a_typo_is_refused_the_right_edit_is_served_and_then_reverted(on_call, ssh_nodes):
    nginx = f'{require("nginx")} -p "$HOME" -c nginx.conf -e stderr'
    rule = {"path": ETC, "validate": f"{nginx} -t", "reload": f"{nginx} -s reload"}
    nodes = ssh_nodes(3, tags=["web"], writable_paths=[rule])
    agent, path = on_call(level="operate"), f"{ETC}/site.conf"

    def files():
        return [(etc_of(node) / "site.conf").read_text() for node in nodes]

    def edit(new):
        edits = [{"old": 'return 200 "old page";', "new": new}]
        return agent.invoke("file_edit", tag="web", path=path, edits=edits, timeout=120)

    with ExitStack() as stack:
        ports = [stack.enter_context(nginx_on(node)) for node in nodes]
        eventually(lambda: set(map(page_at, ports)) == {"old page"})
        originals = files()
        read = agent.invoke("remote_files", target="web-1", operation="read", remotePath=path)
        assert 'return 200 "old page";' in read["data"]["content"]

        typo = edit('retrun 200 "new page";')
        assert (typo["status"], files()) == ("rolled_back", originals)
        assert 'unknown directive "retrun"' in typo["nodes"][0]["output"]

        right = edit('return 200 "new page";')
        assert (right["status"], files()) == ("succeeded", [text.replace("old page", "new page") for text in originals])
        eventually(lambda: set(map(page_at, ports)) == {"new page"})

        reverted = agent.invoke("change_revert", change_id=right["change_id"], timeout=120)
        assert (reverted["status"], files()) == ("succeeded", originals)
        eventually(lambda: set(map(page_at, ports)) == {"old page"})
