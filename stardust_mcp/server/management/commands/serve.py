import gc
from argparse import ArgumentParser
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from django.conf import settings

from stardust_mcp.core import cli, counters
from stardust_mcp.core.addresses import DEFAULT_BIND, note_served_url
from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.connections import shared_connections
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.server import first_run, supervisor
from stardust_mcp.server.demo.running import demo
from stardust_mcp.server.listeners import listen


class Command(cli.Command):
    help = "Migrate, then run the web server and the background worker until SIGTERM."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--bind", default=DEFAULT_BIND, metavar="HOST:PORT", help="default: %(default)s")
        parser.add_argument("--workers", type=int, default=2, metavar="N", help="web processes (default: %(default)s)")
        parser.add_argument("--demo", action="store_true", dest="with_demo", help="also a demo project, app and token")
        parser.add_argument("--no-worker", action="store_true", help="leave background work to `worker` processes")

    def run(self, bind: str, workers: int, with_demo: bool, no_worker: bool, **_: Any) -> None:
        if workers < 1:
            raise Failed("--workers must be at least 1.")
        registry.check_schemas()
        listeners = listen(bind, workers)
        host, port = bind.rpartition(":")[0], listeners[0].getsockname()[1]
        if host not in ("0.0.0.0", "[::]"):
            settings.ALLOWED_HOSTS.append(host)
        url = settings.STARDUST_URL or f"http://{host if host in settings.ALLOWED_HOSTS else '127.0.0.1'}:{port}"
        note_served_url(url)
        counters.reset()
        first_run.prepare(self.say)
        with ExitStack() as at_the_end:
            at_the_end.enter_context(shared_connections())
            if with_demo:
                at_the_end.enter_context(demo(url, self.say))
            self.say(f"Admin: {url}/admin/\nMCP:   {url}/mcp")
            for module in ("stardust_mcp.asgi", settings.ROOT_URLCONF):
                import_module(module)
            gc.freeze()  # what is loaded by now stays shared between the children
            supervisor.supervise(listeners, web_workers=workers, with_worker=not no_worker)
