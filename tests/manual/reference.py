"""Writes the pages of docs/reference that are made from the code: `python -m tests.manual.reference`."""

from pathlib import Path

from skillapp.config.settings import Settings, WholeNumber

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
NOTICE = "<!-- Made from the code by `python -m tests.manual.reference`. Change the code, not this page. -->"

# Each topic runs from the named field to the next topic's, in the order of the class.
TOPICS = {
    "home": "The server",
    "oidc_issuer": "Sign-in and access tokens",
    "max_argument_bytes": "Limits",
    "max_workers": "Workers and the sandbox",
    "keep_calls_days": "Retention and schedules",
    "embedding_model": "Search",
    "llm_url": "The language model",
}
SETTINGS = """\
Settings are environment variables, which are read at start. An empty variable means the default, unless its row says
otherwise. Sizes are given as a whole number of bytes.

A bad value is refused, by name, when it is first needed. A mistake in the language model's settings therefore stops
only the dispatcher and the agent.

Commands that take `--key` also read it from `SKILL_CONSOLE_KEY`."""


def page(title, *blocks):
    return "\n\n".join([NOTICE, f"# {title}", *filter(None, blocks)]) + "\n"


def table(headings, rows):
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |"
        for row in [headings, *rows]
    ]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def shown_default(name, value):
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, int):
        for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
            if name.endswith("_bytes") and value and value % size == 0:
                return f"{value // size:,} {unit}"
        return f"{value:,}"
    text = ",".join(value) if isinstance(value, tuple) else value
    return "" if text in ("", None) else f"`{text}`"


def setting_row(name, field):
    meaning = field.description or ""
    for rule in (getattr(each, "func", None) for each in field.metadata):
        if isinstance(rule, WholeNumber) and rule.most is not None:
            meaning += f" It may be {rule.least:,} to {rule.most:,}."
        elif isinstance(rule, WholeNumber) and rule.least > 1:
            meaning += f" It must be at least {rule.least:,}."
    return f"`{field.alias}`", shown_default(name, field.default), meaning


def settings_page():
    topics = {}
    for name, field in Settings.model_fields.items():
        if name in TOPICS:
            rows = topics[TOPICS[name]] = []
        rows.append(setting_row(name, field))
    headings = ("Variable", "Default", "Meaning")
    return page("Settings", SETTINGS, *(f"## {topic}\n\n{table(headings, rows)}" for topic, rows in topics.items()))


PAGES = {"settings.md": settings_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (FOLDER / name).write_text(make(), encoding="utf-8")
