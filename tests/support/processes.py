import subprocess


def alive(pid):
    """False for a zombie too, which a container's first process may never collect."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
