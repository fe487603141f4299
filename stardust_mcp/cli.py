"""`stardust-mcp` and `manage.py`."""

import gc
import os
import sys

from stardust_mcp import __version__

USAGE = """\
usage: stardust-mcp COMMAND [--help]

  serve      run the platform: /mcp, the admin and the background worker
  worker     run the background worker alone
  apply      create or update what an inventory file names
  token      issue, list, show, disable, enable or reset tokens
  user       reset a user's second factor
  mcp        switch MCP on or off, or limit its actions
  approval   list, approve or deny the calls that wait for a person
  audit      list, count, export, verify or prune the audit
  node       import nodes, pin their host keys, test them, show or rotate the platform's key
  app        issue, list and revoke an app's secrets
  deploy     upload an archive as a version
  gateway    issue the proxy's secret
  doctor     check this installation
  backup     write all state to one file
  restore    read a backup into a new home
  secret-key rotate the secret key
  stdio      run the standalone seven-tool server
  bridge     pass stdio on to a platform's /mcp

Django's own commands work too, such as changepassword and createsuperuser; `help` lists them."""


def main() -> None:
    # Imports are deferred: `stdio` and `bridge` must start fast, and without Django.
    match sys.argv[1:]:
        case [] | ["-h" | "--help"]:
            print(USAGE)
        case ["--version"]:
            print(__version__)
        case ["stdio", *_]:
            from stardust_mcp.standalone import server

            del sys.argv[1]
            server.main()
        case ["bridge", *arguments]:
            from stardust_mcp.standalone import bridge

            sys.exit(bridge.main(arguments))
        case _:
            _run_django_command()


def _run_django_command() -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a name need not fit the locale
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "stardust_mcp.settings")
    gc.disable()  # loading makes many objects and no garbage
    try:
        django.setup()
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"error: {error}")
    gc.enable()
    from stardust_mcp.core.actor import Actor, acting_as

    with acting_as(Actor.of_command_line):  # for Django's own commands too, such as createsuperuser
        execute_from_command_line(["stardust-mcp", *sys.argv[1:]])
