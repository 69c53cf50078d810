import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from skillapp.config.settings import SandboxMode, Settings, read_settings
from skillapp.errors import Refusal
from tests.console import run_command
from tests.promises.interface import ROOT, settings_names


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        *(("debug", text, True) for text in ("true", " On ", "YES", "y", "ok", "1", "2")),
        *(("debug", text, False) for text in ("", "off", "0", "No", "release")),
        ("allowed_hosts", "a.example, b.example,,", ("a.example", "b.example")),
        ("allowed_hosts", "[::2]", ("[::2]",)),
        ("trusted_proxies", "", ()),
        ("trusted_proxies", "$UNSET", ("127.0.0.1", "::1")),
        ("secret_key", " key\udcff ", " key\udcff "),
        ("log_level", "warn", "WARN"),
        ("log_level", "", "WARNING"),
        ("time_zone", "Asia/Shanghai", "Asia/Shanghai"),
        ("max_depth", " 007 ", 7),
        ("max_depth", "１２", 12),
        ("max_waiting_calls", "0", 0),
        ("max_workers", " ", 64),
        ("sandbox", " Required ", SandboxMode.REQUIRED),
        ("sandbox_readable", "/a b::~/c:d", (Path("/a b"), Path.home() / "c", Path.cwd() / "d")),
        ("llm_key", " $key\n", "$key"),
        ("llm_model", "null", "null"),
    ],
)
def test_each_spelling_is_understood(monkeypatch, name, text, value):
    monkeypatch.setenv(f"SKILL_CONSOLE_{name.upper()}", text)
    assert getattr(read_settings(), name) == value


def test_a_name_in_lower_case_is_another_variable(monkeypatch):
    monkeypatch.setenv("skill_console_debug", "on")
    monkeypatch.setenv("SKILL_CONSOLE_MAX_DEPTH", "3")
    assert (read_settings().debug, read_settings().max_depth) == (False, 3)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("max_result_bytes", "4MB", "is '4MB'. It must be a whole number, 0 or more."),
        ("review_hour", "24", "is '24'. It must be a whole number from 0 to 23."),
        ("time_zone", "Beijing", "is 'Beijing'. It must be the name of a time zone"),
        ("log_level", "loud", "is 'loud'. It must be one of: DEBUG"),
        ("sandbox_writable", "~no-such-user/x", "cannot be used. A folder begins with ~"),
        ("database_connections", "postgresql://u:hunter2@db/x", "cannot be used. It must be a whole number, 4 or"),
    ],
)
def test_a_bad_value_is_refused_only_to_whoever_reads_it(monkeypatch, name, text, said):
    monkeypatch.setenv(f"SKILL_CONSOLE_{name.upper()}", text)
    settings = read_settings()
    assert settings.max_depth == 64
    with pytest.raises(Refusal, match=re.escape(f"SKILL_CONSOLE_{name.upper()} {said}")):
        getattr(settings, name)


def django_settings(home, **variables):
    environment = os.environ | {f"SKILL_CONSOLE_{name}": text for name, text in {"HOME": home, **variables}.items()}
    code = "import json, console.settings as s; print(json.dumps([s.SECRET_KEY, s.DATABASES['default']], default=str))"
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def test_a_database_url_keeps_its_options_and_a_dollar_key_means_the_stored_one(tmp_path):
    url = "postgres://u:p%2Fw@db.invalid:6432/console?sslmode=require&connect_timeout=9"
    key, database = django_settings(str(tmp_path), DATABASE_URL=url, DATABASE_CONNECTIONS=" 5", SECRET_KEY="$x1")
    options = database["OPTIONS"]
    assert (database["PASSWORD"], database["PORT"]) == ("p/w", 6432)
    assert (options["sslmode"], options["connect_timeout"], options["pool"]["max_size"]) == ("require", 9, 5)
    assert key == (tmp_path / "secret.key").read_text()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("DATABASE_URL", "postgresql://user:hunter2/x@db.invalid/console"),
        ("BROKER_URL", "redis://:hunter2#x@broker.invalid/0"),
        ("URL", "https://user:hunter2@[console.invalid"),
    ],
)
def test_an_unreadable_url_is_named_without_its_password(tmp_path, name, text):
    environment = {"SKILL_CONSOLE_HOME": str(tmp_path), f"SKILL_CONSOLE_{name}": text}
    done = run_command("backup", tmp_path / "backup.zip", env=environment)
    assert done.stderr.startswith(f"SKILL_CONSOLE_{name} cannot be read as a URL.")
    assert "hunter2" not in done.stdout + done.stderr


def test_printing_the_settings_shows_no_secret(monkeypatch):
    for name in settings_names():
        if name.endswith(("_KEY", "_URL", "_OPTIONS")):
            monkeypatch.setenv(name, "hunter2")
    assert "hunter2" not in repr(read_settings())


@pytest.mark.parametrize("module", ["skillapp.cli.main", "skillapp.execution.worker.program"])
def test_help_and_workers_do_not_load_the_settings(module):
    subprocess.run(
        [sys.executable, "-c", f"import sys, {module}; assert 'pydantic_settings' not in sys.modules"], check=True
    )


def test_each_setting_is_described_in_whole_sentences():
    assert [name for name, field in Settings.model_fields.items() if not (field.description or "").endswith(".")] == []


def test_the_manual_names_only_settings_that_exist():
    manual = "".join(page.read_text(encoding="utf-8") for page in [*ROOT.glob("docs/**/*.md"), *ROOT.glob("*.md")])
    assert set(re.findall(r"SKILL_CONSOLE_(?!TEST_)[A-Z_]*[A-Z]\b", manual)) == settings_names()


def reads_a_setting(source):
    """A module does if it holds a variable's name, or the prefix, and uses the environment other than to change it."""
    nodes = list(ast.walk(ast.parse(source)))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    changes = [node.value for node in nodes if getattr(node, "attr", "") in ("pop", "setdefault", "update")]
    changes += [node.value for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)]
    used = {getattr(node, "attr", getattr(node, "id", "")) for node in nodes if node not in changes}
    named = any(re.fullmatch(r"SKILL_CONSOLE_\w*", text) for text in texts)
    return named and bool(used & {"environ", "getenv", "BaseSettings"})


def test_only_the_settings_module_reads_the_variables():
    files = [*ROOT.glob("skillapp/**/*.py"), *ROOT.glob("console/**/*.py")]
    readers = [file for file in files if reads_a_setting(file.read_text(encoding="utf-8"))]
    assert readers == [ROOT / "skillapp/config/settings.py"]


@pytest.mark.parametrize(
    "source",
    [
        "os.environ['SKILL_CONSOLE_URL']",
        "getenv(f'SKILL_CONSOLE_{name}')",
        "NAME = 'SKILL_CONSOLE_URL'\nNAME in os.environ",
        "env = environ.Env()\nenv.prefix = 'SKILL_CONSOLE_'",
    ],
)
def test_each_way_of_reading_a_variable_is_noticed(source):
    assert reads_a_setting(source)
