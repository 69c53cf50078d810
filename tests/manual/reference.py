"""Writes the pages of docs/reference that are made from the code: `python -m tests.manual.reference`."""

import json
import os
import re
from dataclasses import fields
from enum import Enum
from pathlib import Path

import django
import typer

from skillapp.config.limits import Limits
from skillapp.config.settings import Settings, WholeNumber
from tests.promises.interface import openapi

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

LIMITS = """\
Each limit is a [setting](settings.md), and a size is given as a whole number of bytes. A limit that belongs to one
skill, such as its timeout, is part of [its description](skill-format.md)."""
COMMANDS = """\
Commands work on the home folder directly, whether or not a server is running. They exit 0 on success, 1 when something
was refused or failed, and 2 on wrong use. `skill-console COMMAND --help` shows a command's options.

These options mean the same wherever a command takes them."""
ROUTES = """\
The routes are under `/api/v1`, and take `Authorization: Bearer KEY`. A running console shows them at `/api/v1/docs`,
with the fields of each reply. [Calls and errors](calls.md) explains the envelope and the error codes.

Each route names the least role that it lets in, and some of what it does may need more. An `agent` key may use only the
routes that say so. A role in a team holds for that team's things. A list is `{items, next}`: pass `limit`, and `next`
as `cursor` until it is null. A `reason` is kept in the audit log.

These addresses lie outside `/api/v1`.

| Address | Key | Is |
|---|---|---|
| `/mcp` | `author` or `agent` | [The MCP server](mcp.md) |
| `POST /v1/traces` | `author` or `agent` | The receiver of [OpenTelemetry spans](logs.md) |
| `GET /metrics` | `viewer` | Figures for Prometheus |
| `GET /healthz` | None | 200 while the console can take calls, and otherwise 503 |"""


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


def limits_page():
    names = [f"max_{field.name}" for field in fields(Limits)]
    names += [name for name in Settings.model_fields if name not in names and re.search("^max_|_bytes$", name)]
    rows = [setting_row(name, Settings.model_fields[name]) for name in names]
    return page("Limits", LIMITS, table(("Variable", "Default", "Limits"), rows))


def leaves(path, command):
    """Each command that can be run, with its whole name."""
    if not hasattr(command, "commands"):
        yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(f"{path} {name}".strip(), inner)


def choice_of(values):
    return "One of " + ", ".join(f"`{value}`" for value in values) + "."


def parameter_row(parameter):
    if parameter.param_type_name == "argument":
        name = f"`{(parameter.metavar or parameter.name).upper()}`"
    else:
        value = "" if parameter.is_flag else f" {parameter.metavar or parameter.opts[0].lstrip('-').upper()}"
        name = ", ".join(f"`{flag}{value}`" for flag in (*parameter.opts, *parameter.secondary_opts))
    notes = [parameter.help or ""]
    if choices := parameter.type_descriptor.choices:
        notes.append(choice_of(getattr(choice, "value", choice) for choice in choices))
    default = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
    if default not in (None, "", [], ()) and default is not False and parameter.show_default:
        notes.append(f"The default is `{default}`.")
    if parameter.envvar:
        notes.append(f"`{parameter.envvar}` may hold it.")
    return name, " ".join(notes).strip()


def command_section(name, command, shared):
    usage, rows, also = [f"skill-console {name}"], [], []
    for parameter in (each for each in command.params if not each.hidden):
        row = parameter_row(parameter)
        word = row[0].split("`")[1] + ("..." if parameter.nargs == -1 else "")
        if parameter.required or parameter.param_type_name == "argument":
            usage.append(word if parameter.required else f"[{word}]")
        if row in shared:
            also.append(f"`{parameter.opts[0]}`")
        elif row[1] or not parameter.required:
            rows.append(row)
    blocks = [f"### {name}", f"```text\n{' '.join(usage)}\n```", command.help]
    blocks += [rows and table(("Option", "Meaning"), rows), also and f"It takes {', '.join(also)}."]
    return "\n\n".join(filter(None, blocks))


def commands_page():
    from skillapp.cli.main import app

    commands = typer.main.get_command(app).commands
    options = [each for name in commands for _, leaf in leaves(name, commands[name]) for each in leaf.params]
    rows = [parameter_row(each) for each in options if each.opts[0] in ("--json", "--key", "--reason", "--url")]
    shared = [row for row in dict.fromkeys(rows) if rows.count(row) > 5]
    panels = {"Run the console": [], "Write skills": [], "Release": [], "Observe": []}
    for name, command in commands.items():
        sections = (command_section(*leaf, shared) for leaf in leaves(name, command))
        panels.setdefault(command.rich_help_panel, []).extend(sections)
    blocks = [block for panel, sections in panels.items() for block in (f"## {panel}", *sections)]
    return page("Commands", COMMANDS, table(("Option", "Meaning"), shared), *blocks)


def roles_of_routes():
    from skillapp.access.authorization import RIGHTS
    from skillapp.api.app import api

    for _, router in api._routers:
        for path, view in router.path_operations.items():
            for operation in view.operations:
                right = (operation.auth_callbacks or api.auth)[0].right
                roles = [role for role, rights in RIGHTS.items() if right in rights]
                least = next(role for role in roles if role != "agent")
                for method in operation.methods:
                    yield (method, re.sub(r"{\w+:", "{", path)), f"`{least}`" + " or `agent`" * ("agent" in roles)


def resolved(schema, schemas):
    """The schema without its references and without the choice of null."""
    inner = [each for each in schema.get("allOf") or schema.get("anyOf") or () if each.get("type") != "null"]
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf")}
    if "$ref" in schema:
        return resolved(schemas[schema["$ref"].rpartition("/")[2]], schemas) | rest
    if len(inner) > 1:
        kinds = (resolved(each, schemas).get("type", "any") for each in inner)
        return rest | {"type": " or ".join(dict.fromkeys(kinds))}
    return resolved(inner[0], schemas) | rest if inner else rest


def field_row(name, schema, required, schemas):
    schema = resolved(schema, schemas)
    notes = [schema.get("description", "")]
    if choices := schema.get("enum") or resolved(schema.get("items", {}), schemas).get("enum"):
        notes.append(choice_of(choices).replace("One", "Any" if "items" in schema else "One", 1))
    if inner := schema.get("properties"):
        notes.append(f"It holds {', '.join(f'`{each}`' for each in inner)}.")
    if (default := schema.get("default")) not in (None, "", [], {}) and default is not False:
        notes.append(f"The default is `{default if isinstance(default, str) else json.dumps(default)}`.")
    kind = "file" if schema.get("format") == "binary" else schema.get("format") or schema.get("type", "any")
    return f"`{name}`", kind + ", required" * required, " ".join(notes).strip()


def inputs_of(operation, schemas):
    """Yields a heading and its rows, for the query, the headers and each kind of body."""
    for place in ("query", "header"):
        given = [each for each in operation.get("parameters", ()) if each["in"] == place]
        given = [each for each in given if "cursor" not in {one["name"] for one in given} or not is_paging(each)]
        yield (
            place.title(),
            [field_row(one["name"], one["schema"], one.get("required", False), schemas) for one in given],
        )
    for kind, content in operation.get("requestBody", {}).get("content", {}).items():
        body = resolved(content["schema"], schemas)
        required = body.get("required", ())
        rows = [field_row(name, each, name in required, schemas) for name, each in body.get("properties", {}).items()]
        yield "JSON body" if kind == "application/json" else "Form", rows


def is_paging(parameter):
    return parameter["name"] in ("limit", "cursor")


def route_section(route, operation, role, schemas, tables):
    """`tables` remembers the first route that had each table, so that a later one can point to it."""
    summary = operation["summary"].capitalize().replace("mcp", "MCP").replace("openapi", "OpenAPI")
    blocks = [f"### {route}", f"{summary}. Role: {role}.", operation.get("description")]
    for heading, rows in inputs_of(operation, schemas):
        first = tables.setdefault(tuple(rows), route)
        if len(rows) > 3 and first != route:
            anchor = re.sub(r"[^\w -]", "", first.lower()).replace(" ", "-")
            blocks.append(f"{heading}: as for [{first}](#{anchor}).")
        elif len(rows) == 1 and rows[0][:2] == ("`reason`", "string"):
            blocks.append(f"{heading}: `reason`.")
        elif rows:
            blocks.append(table((heading, "Type", "Meaning"), rows))
    return "\n\n".join(filter(None, blocks))


def routes_page():
    document, roles, tags, tables = openapi(), dict(roles_of_routes()), {}, {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            tags.setdefault(operation["tags"][0], []).append((method.upper(), path.removeprefix("/api/v1"), operation))
    blocks, schemas = [], document["components"]["schemas"]
    for tag, routes in sorted(tags.items()):
        blocks.append(f"## {tag}")
        for method, path, operation in routes:
            blocks.append(route_section(f"{method} {path}", operation, roles[method, path], schemas, tables))
    return page("Routes", ROUTES, *blocks)


PAGES = {"commands.md": commands_page, "limits.md": limits_page, "routes.md": routes_page, "settings.md": settings_page}

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for name, make in PAGES.items():
        (FOLDER / name).write_text(make(), encoding="utf-8")
