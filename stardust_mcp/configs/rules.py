"""What may be stored, and by whom."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from django.conf import settings
from django.dispatch import Signal

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App
from stardust_mcp.configs.entries import Change, Config, Entry
from stardust_mcp.core.masking import MASK
from stardust_mcp.protocol.failures import Forbidden, InvalidParams
from stardust_mcp.protocol.jsontext import excerpt

MAX_ENTRIES = 1000
MAX_VALUE_BYTES = 64 * 1024  # Linux starts no program with a variable of 128 KiB
MAX_COMMENT = 500

_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_SCOPE = re.compile(r"[a-z0-9_.-]{0,64}")
# Variables by which the system's loader, a shell, a runtime or a common tool finds code or options to run.
_LOADER_KEY = re.compile(
    r"""(?: LD | DYLD | MALLOC | BASH | GIT | PERL | GEM | BUNDLE | LUA | NPM_CONFIG | YARN | PIP | UV | BUN | DENO
          | CORECLR | COR | COMPLUS | ERL | R_PROFILE | R_ENVIRON | R_LIBS | XDG_CONFIG | XDG_DATA | OPENSSL )(?:_.*)?
      | (?: PYTHON | PERL5 | PERLLIB | PERLIO | RUBY ).*
      | .*(?: JAVA_OPTS | JAVA_OPTIONS | JVM_OPTS | JVM_OPTIONS | JVM_ARGS | CLASSPATH | ASKPASS )
      | PATH | CDPATH | FPATH | HOME | IFS | ENV | SHELL | SHELLOPTS | BASHOPTS | PS[0-4] | PROMPT_COMMAND | ZDOTDIR
      | GCONV_PATH | GETCONF_DIR | GLIBC_TUNABLES | LOCPATH | NLSPATH | HOSTALIASES
      | NODE_(?: OPTIONS | PATH | COMPILE_CACHE | REPL_EXTERNAL_MODULE ) | VIRTUAL_ENV | CONDA_PREFIX
      | JAVA_(?: HOME | TOOL_OPTIONS ) | JRE_HOME | (?: CATALINA | MAVEN | GRADLE )_OPTS | LOADER_(?: PATH | MAIN )
      | DOTNET_(?: STARTUP_HOOKS | ADDITIONAL_DEPS | SHARED_STORE | ROOT.* | .*PROFIL.* )
      | ASPNETCORE_HOSTINGSTARTUPASSEMBLIES | PHPRC | PHP_INI_SCAN_DIR | GOFLAGS | GOROOT | ELIXIR_ERL_OPTIONS
      | TCLLIBPATH | GUNICORN_CMD_ARGS | UWSGI_.* | DJANGO_SETTINGS_MODULE | FLASK_APP
      | DOCKER_(?: HOST | CONFIG | CONTEXT ) | KUBECONFIG
      | EDITOR | VISUAL | PAGER | SYSTEMD_PAGER | BROWSER | LESSOPEN | LESSCLOSE | TAR_OPTIONS""",
    re.VERBOSE | re.IGNORECASE,
)
# These only describe something, though they look like the above.
_HARMLESS = re.compile(r"GIT_(?:COMMIT|SHA|BRANCH|TAG|REF|REVISION)|PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE)")

adding_entries = Signal()  # sent with `app` and `entries`; a receiver refuses them by raising a Failure


class NeedsShell(Forbidden):
    """The change amounts to running code on the app's nodes, or to reading a secret."""


def check_place(scope: str, key: str) -> None:
    if not _SCOPE.fullmatch(scope):
        raise InvalidParams(f"The scope {excerpt(scope)} is not up to 64 letters, digits, dots, dashes and _.")
    if not _KEY.fullmatch(key):
        raise InvalidParams(
            f"The key {excerpt(key)} cannot be an environment variable: "
            "use up to 128 letters, digits and _, and no digit first."
        )


def check_entry(entry: Entry) -> None:
    """No message quotes the value, which may be a secret that the masker does not know yet."""
    if MASK in entry.value:
        raise InvalidParams(
            f"The value of {entry.key} holds {MASK}, which stands for a hidden secret. "
            "Send the real value, or leave the key out to keep it."
        )
    if len(entry.value.encode()) > MAX_VALUE_BYTES:
        raise InvalidParams(f"The value of {entry.key} is larger than {MAX_VALUE_BYTES} bytes.")
    if len(entry.comment) > MAX_COMMENT:
        raise InvalidParams(f"The comment on {entry.key} is longer than {MAX_COMMENT} characters.")


def check_additions(app: App, changes: Sequence[Change]) -> None:
    """Only new keys, so that whatever is stored can still be edited, published and removed."""
    if entries := [change.after for change in changes if change.after and not change.before]:
        adding_entries.send(App, app=app, entries=entries)


def check_growth(before: Config, after: Config) -> None:
    """A config that is over a limit, since that was lowered, can still shrink."""
    limit = settings.STARDUST_MAX_CONFIG_BYTES
    if len(after.entries) > max(MAX_ENTRIES, len(before.entries)):
        raise InvalidParams(f"The config would have more than {MAX_ENTRIES} entries.")
    if _size(after) > max(limit, _size(before)):
        raise InvalidParams(f"The config would be larger than {limit} bytes (STARDUST_MAX_CONFIG_BYTES).")


def check_writable(auth: AuthContext, app: App, changes: Sequence[Change]) -> None:
    app.check_gate(Level.OPERATE)
    if app.config_read_only:
        raise Forbidden(f"The config of {app.name} is read-only.")
    if app.writable_keys and not auth.manages:
        for change in changes:
            if not any(fnmatchcase(change.key, pattern) for pattern in app.writable_keys):
                raise Forbidden(
                    f"This would change {change.key}, but in the config of {app.name} you may write only "
                    f"{', '.join(app.writable_keys)}."
                )


def check_writer(auth: AuthContext, app: App, changes: Sequence[Change]) -> None:
    check_writable(auth, app, changes)
    if auth.level < Level.SHELL and (reason := _why_shell(changes)):
        raise NeedsShell(reason)


def _why_shell(changes: Sequence[Change]) -> str:
    for change in changes:
        if _runs_code(change):
            return f"This would change {change.key}, which can make a loader or an interpreter run code."
        if change.unmarks:
            return f"This would unmark the secret {change.key}."
    return ""


def _runs_code(change: Change) -> bool:
    if change.key == "ENV":  # to sh a file to run, but to most apps a word such as "production"
        return not all(re.fullmatch(r"[\w-]*", entry.value) for entry in (change.before, change.after) if entry)
    return bool(_LOADER_KEY.fullmatch(change.key)) and not _HARMLESS.fullmatch(change.key)


def _size(config: Config) -> int:
    return sum(len(f"{entry.key}{entry.value}{entry.comment}".encode()) for entry in config.entries)
