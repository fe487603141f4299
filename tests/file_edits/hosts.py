"""Nodes on one machine that each have their own file under the same path."""

ETC = "/proc/self/cwd/etc"  # a session starts in its node's home
PATH = f"{ETC}/app.conf"


def etc_of(node):
    folder = node.sshd.home / "etc"
    folder.mkdir(exist_ok=True)
    return folder
