"""The health check, as shell code that succeeds or prints why not.

A URL passes if, after any redirects, it has answered in full with a 2xx status within five seconds. The tools differ in
their time-outs and in what they call an error, so they only fetch, and the verdict is ours.
"""

from urllib.parse import urlsplit

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import Launch
from stardust_mcp.releases.node import layout
from stardust_mcp.remote.shell import Script, sh

FETCH_SECONDS = 5

_PYTHON = """import sys, urllib.error, urllib.request
sys.tracebacklimit = 0
try: reply = urllib.request.urlopen(sys.argv[1])
except urllib.error.HTTPError as error: reply = error
print("HTTP/", reply.code, flush=True)
while reply.read(65536): pass
sys.exit("the answer was cut short" if getattr(reply, "length", 0) else 0)"""
# GNU wget would follow a redirect on a connection that an HTTP/1.0 server is closing. BusyBox keeps none open.
_FETCH = r"""if command -v curl >/dev/null; then set -- curl -q -sSgL -o /dev/null -w '\nHTTP/ %{http_code}\n'
elif command -v wget >/dev/null; then set -- wget -qS -t 1 -O /dev/null
  wget --no-http-keep-alive --version >/dev/null 2>&1 && set -- "$@" --no-http-keep-alive
elif command -v python3 >/dev/null; then set -- python3 -c @python@
else echo 'a health check by URL needs curl, wget or python3 on the node'; exit 1; fi
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
said=$(
  no_proxy='*' "$@" @url@ 2>&1 &
  fetcher=$!
  (trap 'kill $!; wait; exit' TERM; sleep @seconds@ & wait; kill -s KILL $fetcher) >/dev/null 2>&1 &
  wait $fetcher 2>/dev/null; ended=$?
  kill $! 2>/dev/null; exit $ended
)
case $?:$(printf '%s\n' "$said" | sed -n 's|^ *HTTP/[0-9.]* \([0-9]*\).*|\1|p' | tail -n 1) in
  0:2??) exit 0 ;;
  137:*) echo "no answer within" @seconds@ s ;;
  *:[345]??) echo "it answered" $(printf '%s\n' "$said" | sed -n 's|^ *HTTP/[0-9.]* ||p' | tail -n 1 | cut -c 1-3) ;;
  *) echo "no answer:" "$(printf '%s\n' "$said" | grep -v '^HTTP/' | grep . | tail -n 1)" ;;
esac
exit 1"""


class Unhealthy(Failed):
    """The app was started, and did not become healthy, or did not keep running."""


def check(launch: Launch) -> Script:
    """Run it in a subshell."""
    if address := url(launch):
        return sh(_FETCH, url=address, python=_PYTHON, seconds=FETCH_SECONDS)
    return layout.in_release(launch, Script.raw(_text(launch))) if _text(launch) else sh(":")


def url(launch: Launch) -> str:
    """Empty if the check is a command, or if there is none."""
    return _text(launch) if _text(launch).lower().startswith(("http://", "https://")) else ""


def asks_own_port(launch: Launch) -> bool:
    """Whether only the app should ever answer it. Any other URL may be that of a proxy or a load balancer."""
    try:
        return launch.port is not None and urlsplit(url(launch)).port == launch.port
    except ValueError:
        return False


def _text(launch: Launch) -> str:
    return launch.health_check.strip().replace("{port}", str(launch.port))
