"""Django's settings, from `SKILL_CONSOLE_*` variables. docs/reference/settings.md lists them."""

import warnings
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import environ
from csp.constants import NONE, SELF

from skillapp.config import paths
from skillapp.config.languages import LANGUAGE_NAMES
from skillapp.config.secret_key import stored_secret_key
from skillapp.config.services import ESCAPE_HINT
from skillapp.config.settings import read_settings, resolved
from skillapp.errors import Refusal

_settings = read_settings()

HOME = paths.home()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
CACHE = paths.cache()
SECRET_KEY = resolved(_settings.secret_key) or stored_secret_key(HOME)
DEBUG = _settings.debug
DEMO = _settings.demo  # set by `skill-console demo`

PUBLIC_URL = (resolved(_settings.url) or "").strip().rstrip("/")
try:
    _public = urlsplit(PUBLIC_URL)
except ValueError:
    raise Refusal("SKILL_CONSOLE_URL cannot be read as a URL.", hint="Write https://HOST.") from None
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *_settings.allowed_hosts]
if _public.hostname:
    ALLOWED_HOSTS.append(_public.hostname)
    CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
if _public.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS for subdomains, and its preload list, would bind hosts that are not the console's.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
TRUSTED_PROXIES = list(_settings.trusted_proxies)


def _database() -> dict[str, Any]:
    if _settings.database_url:
        try:
            database = environ.Env.db_url_config(_settings.database_url)
        except ValueError:  # its text may quote the password
            raise Refusal("SKILL_CONSOLE_DATABASE_URL cannot be read as a URL.", hint=ESCAPE_HINT) from None
    else:
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "console.sqlite3"}
    if database["ENGINE"].endswith("sqlite3"):
        # IMMEDIATE: a transaction that reads and then writes would otherwise fail at once instead of waiting.
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=67108864"
        database["OPTIONS"] = {"init_command": pragmas, "transaction_mode": "IMMEDIATE", "timeout": 10}
    else:
        from console.postgresql import Connection  # only the cluster extra has its driver

        most = _settings.database_connections
        # The pool's pauses between tries double. Giving up early lets the next caller try at once after an outage.
        pool = {"min_size": 1, "max_size": most, "timeout": 5, "reconnect_timeout": 2, "max_idle": 60}
        patience = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 15_000}
        options = {**patience, "application_name": "skill-console", **database.get("OPTIONS", {})}
        database["OPTIONS"] = options | {"pool": pool | {"connection_class": Connection}}
    return database


DATABASES = {"default": _database()}
BROKER_URL = _settings.broker_url
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "skillapp",
    "skillapp.web",
    "django.forms",
    "axes",
    "django_ace",
    "django_filters",
    "django_htmx",
    "lucide",
    "ninja",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "skillapp.web.ui.language.ReaderLanguage",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "skillapp.api.middleware.MethodErrorsAsJson",
    "skillapp.web.ui.outage.DatabaseOutagePage",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "console.urls"
FORM_RENDERER = "skillapp.web.ui.rendering.FormRenderer"
MESSAGE_STORAGE = "skillapp.web.ui.rendering.MessageStorage"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [paths.TEMPLATES],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.template.context_processors.i18n",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "skillapp.web.ui.context.shell",
            ]
        },
    }
]

AUTH_USER_MODEL = "skillapp.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "/"
CSRF_FAILURE_VIEW = "skillapp.web.ui.guard.csrf_failure"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False  # trying again while locked out does not lengthen the wait
AXES_LOCKOUT_TEMPLATE = "account/locked.html"
AXES_VERBOSE = False
# Browsers share cookies across ports, and other Django sites on this host use the default names.
SESSION_COOKIE_NAME = "skill_console_session"
CSRF_COOKIE_NAME = "skill_console_csrf"
LANGUAGE_COOKIE_NAME = "skill_console_language"

_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"  # plotly.js fills an empty <style>
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "style-src": [SELF, _EMPTY_STYLE],
        "img-src": [SELF, "data:", "blob:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}

STATIC_URL = "/static/"
STATICFILES_DIRS = [paths.STATIC]
WHITENOISE_USE_FINDERS = True
WHITENOISE_AUTOREFRESH = True  # looks a file up when asked, instead of indexing every app's files at start
# WhiteNoise only has a synchronous iterator, and its files are small enough to be read whole.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

LANGUAGE_CODE = "en"
LANGUAGES = [
    (language.value, name) for language, name in LANGUAGE_NAMES.items()
]  # skillapp.web.ui.translations reads the catalog
TIME_ZONE = _settings.time_zone
USE_TZ = True
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 1024 * 1024
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": _settings.log_level},
    "loggers": {"django": {"handlers": []}, "django.request": {"level": "ERROR"}},
}
