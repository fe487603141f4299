"""Django's settings, read from the environment. docs/settings.md describes each variable."""

import json
import os
from datetime import timedelta
from ipaddress import ip_network
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured

from stardust_mcp.home import CHECKOUT, PACKAGE, key_label, prepare_home, stored_secret_key
from stardust_mcp.oauth import config as oauth_config
from stardust_mcp.signin.sso import config as sso_config

django_stubs_ext.monkeypatch()  # lets Django's generic classes take type arguments at run time
env = environ.Env()


def _number(name: str, default: int, minimum: int = 1) -> int:
    text = env.str(name, "").strip() or str(default)
    if not text.isdecimal() or int(text) < minimum:
        raise ImproperlyConfigured(f"{name} must be a whole number of at least {minimum}, not {text!r}.")
    return int(text)


def _flag(name: str) -> bool:
    """django-environ would read a mistyped value as off."""
    text = env.str(name, "").strip().lower()
    if text not in ("1", "true", "yes", "on", "0", "false", "no", "off", ""):
        raise ImproperlyConfigured(f"{name} must be 1 or 0, not {text!r}.")
    return text in ("1", "true", "yes", "on")


def _list(name: str) -> list[str]:
    return [item.strip() for item in env.list(name, default=[]) if item.strip()]


def _keys(name: str) -> list[str]:
    """Between commas or on lines, or as a JSON list for a key that has a comma or ends in a blank."""
    text = env.str(name, "").strip()
    if not text.startswith('["'):
        return [key.strip() for line in text.splitlines() for key in line.split(",") if key.strip()]
    try:
        return list(map(str, json.loads(text)))
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} starts as a JSON list, but is none: {error}.") from None


STARDUST_HOME = prepare_home()
STARDUST_RUNTIME_DIR = STARDUST_HOME / "run"  # this machine's sockets and lock files
_given_key = env.str("STARDUST_SECRET_KEY", "")
STARDUST_KEY_IN_HOME = "" if _given_key else stored_secret_key(STARDUST_HOME)
SECRET_KEY = _given_key or STARDUST_KEY_IN_HOME
STARDUST_KEY_LABEL = key_label(STARDUST_HOME, _given_key)
# Not SECRET_KEY_FALLBACKS: a former key must sign no session.
STARDUST_OLD_SECRET_KEYS = _keys("STARDUST_OLD_SECRET_KEYS")
STARDUST_NEXT_SECRET_KEY = env.str("STARDUST_NEXT_SECRET_KEY", "")
DEBUG = False

# Limits

STARDUST_MAX_BODY_BYTES = _number("STARDUST_MAX_BODY_BYTES", 8 * 1024 * 1024)
STARDUST_MAX_JSON_DEPTH = _number("STARDUST_MAX_JSON_DEPTH", 64)
STARDUST_MAX_BATCH = _number("STARDUST_MAX_BATCH", 32)
STARDUST_ACTION_TIMEOUT = _number("STARDUST_ACTION_TIMEOUT", 30)
STARDUST_MAX_TIMEOUT = _number("STARDUST_MAX_TIMEOUT", 600)
STARDUST_OUTPUT_BYTES = _number("STARDUST_OUTPUT_BYTES", 64 * 1024, minimum=1024)
STARDUST_MAX_REPLY_BYTES = _number("STARDUST_MAX_REPLY_BYTES", 16 * 1024 * 1024)
STARDUST_RATE_LIMIT = _number("STARDUST_RATE_LIMIT", 600, minimum=0)
STARDUST_THREADS = _number("STARDUST_THREADS", 48, minimum=2)
STARDUST_MAX_WAITING = _number("STARDUST_MAX_WAITING", STARDUST_THREADS * 2 // 3)
STARDUST_MAX_WAITING_PER_TOKEN = _number("STARDUST_MAX_WAITING_PER_TOKEN", max(1, STARDUST_MAX_WAITING // 2))
STARDUST_MAX_PARKED = _number("STARDUST_MAX_PARKED", 4096)
STARDUST_STREAM_AFTER = _number("STARDUST_STREAM_AFTER", 20)
STARDUST_MAX_OPEN_COMMANDS = _number("STARDUST_MAX_OPEN_COMMANDS", 50)
STARDUST_MAX_INSTANCES = _number("STARDUST_MAX_INSTANCES", 1000)
STARDUST_MAX_CONFIG_BYTES = _number("STARDUST_MAX_CONFIG_BYTES", 256 * 1024)
STARDUST_MAX_ARCHIVE_BYTES = _number("STARDUST_MAX_ARCHIVE_BYTES", 2 * 1024**3)
STARDUST_PAGE_SIZE = _number("STARDUST_PAGE_SIZE", 20)
STARDUST_MAX_PAGE_SIZE = _number("STARDUST_MAX_PAGE_SIZE", 100)
STARDUST_MAX_OPERATIONS = _number("STARDUST_MAX_OPERATIONS", 500)
STARDUST_TRACE_SAMPLES = _number("STARDUST_TRACE_SAMPLES", 2000, minimum=10)
if STARDUST_MAX_WAITING >= STARDUST_THREADS:
    raise ImproperlyConfigured("STARDUST_MAX_WAITING must be below STARDUST_THREADS, or slow nodes starve quick calls.")

# Background work

STARDUST_LEASE_SECONDS = _number("STARDUST_LEASE_SECONDS", 30, minimum=2)
STARDUST_PROBE_INTERVAL = _number("STARDUST_PROBE_INTERVAL", 15)
STARDUST_PROXY_TIMEOUT = _number("STARDUST_PROXY_TIMEOUT", 30)
STARDUST_INSTANCE_TTL = _number("STARDUST_INSTANCE_TTL", 90)
STARDUST_MAX_PROBES = _number("STARDUST_MAX_PROBES", 16)
STARDUST_CONNECT_TIMEOUT = _number("STARDUST_CONNECT_TIMEOUT", 10)
STARDUST_SSH_CONFIG = env.str("STARDUST_SSH_CONFIG", "")
STARDUST_RETENTION_DAYS = _number("STARDUST_RETENTION_DAYS", 30)
STARDUST_KEPT_VERSIONS = _number("STARDUST_KEPT_VERSIONS", 50)
STARDUST_AUDIT_STRICT = env.bool("STARDUST_AUDIT_STRICT", default=False)

# Address

STARDUST_URL = env.str("STARDUST_URL", "").rstrip("/")
_url = urlsplit(STARDUST_URL)
if STARDUST_URL and (_url.scheme not in ("http", "https") or not _url.hostname or _url.path):
    raise ImproperlyConfigured(f"STARDUST_URL must be http(s)://HOST[:PORT] with no path, not {STARDUST_URL!r}.")
try:
    STARDUST_TRUSTED_PROXIES = [ip_network(proxy, strict=False) for proxy in _list("STARDUST_TRUSTED_PROXIES")]
except ValueError as error:
    raise ImproperlyConfigured(f"STARDUST_TRUSTED_PROXIES: {error}.") from None

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = []
if _url.hostname:
    ALLOWED_HOSTS.append(f"[{_url.hostname}]" if ":" in _url.hostname else _url.hostname)
    CSRF_TRUSTED_ORIGINS.append(STARDUST_URL.lower())
STARDUST_ALLOWED_ORIGINS = CSRF_TRUSTED_ORIGINS + _list("STARDUST_ALLOWED_ORIGINS")

if _url.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    # Like /mcp: programs on this machine call these without TLS, and a redirect comes after the secret was sent.
    SECURE_REDIRECT_EXEMPT = [r"^api/v1/", r"^v1/traces$"]
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

STARDUST_METRICS_TOKEN = os.environ.get("STARDUST_METRICS_TOKEN", "").strip()  # `env` expands a leading $
if not (STARDUST_METRICS_TOKEN.isascii() and STARDUST_METRICS_TOKEN.isprintable()):
    raise ImproperlyConfigured("STARDUST_METRICS_TOKEN must be printable ASCII, since it travels in a header.")

# Storage

STARDUST_DATABASE_TIMEOUT = _number("STARDUST_DATABASE_TIMEOUT", 5)
_database: dict[str, Any] = (
    env.db("DATABASE_URL")
    if env.str("DATABASE_URL", "")
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": str(STARDUST_HOME / "stardust.sqlite3")}
)
_options = _database.setdefault("OPTIONS", {})
if _database.get("ENGINE") == "django.db.backends.sqlite3":
    _database["CONN_MAX_AGE"] = None
    _options |= {
        "transaction_mode": "IMMEDIATE",
        "timeout": STARDUST_DATABASE_TIMEOUT,
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA cache_size=-512;"
            "PRAGMA journal_size_limit=67108864"  # the log grows under a steady load, and would keep its size
        ),
    }
elif _database.get("ENGINE") == "django.db.backends.postgresql":
    _database["CONN_HEALTH_CHECKS"] = True
    _options.setdefault("application_name", STARDUST_KEY_LABEL)  # tells a rotation who has which key
    # The pool grows only with the threads that use the database at one moment.
    _options["pool"] = {
        "min_size": 1,
        "max_size": 2 * STARDUST_THREADS,
        "max_idle": 60,
        "timeout": STARDUST_DATABASE_TIMEOUT,
        "reconnect_timeout": 3,
    }
else:
    raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://.")
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

MEDIA_ROOT = env.str("STARDUST_ARCHIVE_DIR", "") or str(STARDUST_HOME / "archives")
DATA_UPLOAD_MAX_MEMORY_SIZE = STARDUST_MAX_BODY_BYTES
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # serves from the packages, so that an install needs no collectstatic

# Apps

STARDUST_EXTRA_APPS = _list("STARDUST_EXTRA_APPS")
INSTALLED_APPS = [
    "stardust_mcp.server",
    "stardust_mcp.backup",
    "stardust_mcp.key_rotation",
    "stardust_mcp.metrics",
    "stardust_mcp.console",
    "unfold.apps.BasicAppConfig",
    "unfold.contrib.filters",
    "stardust_mcp.admin_ui.config.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "stardust_mcp.signin",
    "oauth2_provider",
    "stardust_mcp.oauth",
    "rest_framework",
    "drf_spectacular",
    "stardust_mcp.core",
    "stardust_mcp.worker",
    "stardust_mcp.admin_ui",
    "stardust_mcp.audit",
    "stardust_mcp.access",
    "stardust_mcp.fleet",
    "stardust_mcp.catalog",
    "stardust_mcp.changes",
    "stardust_mcp.configs",
    "stardust_mcp.jobs",
    "stardust_mcp.releases",
    "stardust_mcp.runbooks",
    "stardust_mcp.file_edits",
    "stardust_mcp.plans",
    "stardust_mcp.monitor",
    "stardust_mcp.gateway",
    "actions",
    *STARDUST_EXTRA_APPS,
    "stardust_mcp.dispatch",
]
MIDDLEWARE = [
    "stardust_mcp.endpoint.middleware.mcp_first",
    "stardust_mcp.oauth.middleware.oauth_endpoint",
    "stardust_mcp.server.health.health_first",
    "stardust_mcp.metrics.view.metrics_first",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "stardust_mcp.core.secret_keys.follow_rotation",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "stardust_mcp.admin_ui.rights.remember_request",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "stardust_mcp.signin.middleware.SecondFactorMiddleware",
]
ROOT_URLCONF = "stardust_mcp.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [(CHECKOUT or PACKAGE) / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "stardust_mcp.signin.context_processors.admin_theme",
            ]
        },
    }
]
USE_I18N = False
FORMAT_MODULE_PATH = "stardust_mcp.admin_ui.formats"
TIME_ZONE = env.str("STARDUST_TIME_ZONE", "UTC")

# App API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["stardust_mcp.catalog.api.authentication.AppSecretAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["stardust_mcp.catalog.api.authentication.FullSecret"],
    "DEFAULT_PARSER_CLASSES": ["stardust_mcp.catalog.api.content.BoundedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "stardust_mcp.catalog.api.content.IgnoreAccept",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "stardust_mcp.catalog.api.errors.respond",
    "UNICODE_JSON": False,  # an error may quote half a character, which only an escape can carry
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Stardust MCP app API",
    "DESCRIPTION": "What running apps and their tools call. Every error is a JSON object with a `detail`.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
}

# Admin

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "stardust_mcp.signin.sso.passwords.NoPasswordValidator"},
]
LOGIN_URL = "/admin/login/"
LOGIN_REDIRECT_URL = "/admin/"
CSRF_FAILURE_VIEW = "stardust_mcp.admin_ui.ended_sessions.csrf_failure"
AXES_FAILURE_LIMIT = _number("STARDUST_LOGIN_ATTEMPTS", 5)
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = ["ip_address"]
AXES_CLIENT_IP_CALLABLE = "stardust_mcp.core.addresses.caller_address"
AXES_VERBOSE = AXES_ENABLE_ADMIN = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "code", "credential"]
AXES_LOCKOUT_TEMPLATE = "console/locked_out.html"

ACCOUNT_ADAPTER = "stardust_mcp.signin.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_RATE_LIMITS = False  # they would count in each process alone; the lockout counts in the database
STARDUST_REQUIRE_MFA = _flag("STARDUST_REQUIRE_MFA")
MFA_ADAPTER = "stardust_mcp.signin.adapters.MFAAdapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_TOTP_TOLERANCE = 1  # a code from 30 s before or after: typing takes time, and clocks differ
MFA_RECOVERY_CODES_SHOW_ONCE = True
MFA_FORMS = {
    "authenticate": "stardust_mcp.signin.forms.AuthenticateForm",
    "reauthenticate": "stardust_mcp.signin.forms.ReauthenticateForm",
    "authenticate_webauthn": "stardust_mcp.signin.forms.AuthenticatePasskeyForm",
    "reauthenticate_webauthn": "stardust_mcp.signin.forms.ReauthenticatePasskeyForm",
    "add_webauthn": "stardust_mcp.signin.forms.AddPasskeyForm",
}
MFA_ALLOW_UNVERIFIED_EMAIL = True  # an address opens nothing here

STARDUST_OIDC_ISSUER = env.str("STARDUST_OIDC_ISSUER", "").strip().rstrip("/")
STARDUST_OIDC_CLIENT_ID = env.str("STARDUST_OIDC_CLIENT_ID", "").strip()
STARDUST_OIDC_CLIENT_SECRET = os.environ.get("STARDUST_OIDC_CLIENT_SECRET", "").strip()  # `env` expands a leading $
STARDUST_OIDC_GROUPS_CLAIM = env.str("STARDUST_OIDC_GROUPS_CLAIM", "").strip() or "groups"
STARDUST_OIDC_ADMIN_GROUP = env.str("STARDUST_OIDC_ADMIN_GROUP", "").strip()
sso_config.validate(
    STARDUST_OIDC_ISSUER, STARDUST_OIDC_CLIENT_ID, STARDUST_OIDC_CLIENT_SECRET, STARDUST_OIDC_ADMIN_GROUP
)
SOCIALACCOUNT_ADAPTER = "stardust_mcp.signin.sso.adapter.SocialAccountAdapter"
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10

STARDUST_OAUTH = _flag("STARDUST_OAUTH")
OAUTH2_PROVIDER = oauth_config.toolkit_settings(
    STARDUST_URL, _list("STARDUST_OAUTH_SCHEMES"), fetches_documents=not _flag("STARDUST_OAUTH_OFFLINE")
)
OAUTH2_PROVIDER_APPLICATION_MODEL = "oauth2_provider.Application"  # its defaults, which migrations look up here
OAUTH2_PROVIDER_GRANT_MODEL = "oauth2_provider.Grant"
OAUTH2_PROVIDER_ACCESS_TOKEN_MODEL = "oauth2_provider.AccessToken"
SILENCED_SYSTEM_CHECKS = oauth_config.SILENCED_CHECKS

UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "Stardust MCP",
    "SITE_HEADER": "Stardust MCP",
    "SITE_URL": None,
    "SITE_SYMBOL": "flare",
    "SHOW_HISTORY": False,  # the audit has it
    "DASHBOARD_CALLBACK": "stardust_mcp.console.home_page.fill",
    "SIDEBAR": {"navigation": "stardust_mcp.console.navigation.sidebar"},
    "ACCOUNT": {"navigation": "stardust_mcp.signin.pages.user_menu"},
    "STYLES": [f"{STATIC_URL}stardust/admin.css"],
    "SCRIPTS": [f"{STATIC_URL}stardust/admin.js"],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "masked": {
            "()": "stardust_mcp.core.masking.MaskingFormatter",
            "fmt": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "masked"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "stardust_mcp": {"level": env.str("STARDUST_LOG_LEVEL", "INFO").upper()},
        "oauth2_provider.cimd": {"level": "INFO"},  # why a client's metadata document was refused
        "django": {"handlers": [], "level": "ERROR"},
        # Read by core.notifications, which logs the cause of a failure. The rest holds credentials.
        "apprise": {"level": "DEBUG", "propagate": False},
    },
}
