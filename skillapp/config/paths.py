"""Finds the console's folders, in a checkout and in an installed wheel."""

from pathlib import Path

import platformdirs

from skillapp.config.settings import read_settings

_PACKAGE = Path(__file__).resolve().parents[1]
_DATA = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

MANUAL = _DATA / "docs"
SAMPLES = _DATA / "skills"
STATIC = _DATA / "static"
TEMPLATES = _DATA / "templates"


def home() -> Path:
    """The one folder that holds all state."""
    chosen = read_settings().home or platformdirs.user_data_dir("skill-console")
    return Path(chosen).expanduser().resolve()


def cache() -> Path:
    """Safe to delete while the console is stopped: all of it is made again from the database."""
    return home() / "cache"
