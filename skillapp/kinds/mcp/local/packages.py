"""Turns a `uvx` or `npx` command into locked packages and the program in them, so that no start downloads anything."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.execution.environments import Environments
from skillapp.execution.node import LOCK, MANIFEST, NodePackages
from skillapp.kinds.mcp.config_file import program_name
from skillapp.kinds.mcp.local.target import REQUIREMENTS

_FOR_PYTHON = (["uvx"], ["uv", "tool", "run"], ["uv", "x"], ["pipx", "run"])
_FOR_NODE = (["npx"], ["bunx"], ["pnpx"], ["pnpm", "dlx"], ["yarn", "dlx"], ["npm", "exec"])
_CONTAINERS = ("docker", "podman", "nerdctl")
# These say how chatty a launcher is and how it caches, which an install that happens once has no use for.
_SWITCHES = (
    *("-y", "--yes", "-q", "--quiet", "--silent", "--prefer-online", "--prefer-offline", "--"),
    *("--refresh", "--no-cache", "-n", "--isolated", "--no-progress", "--native-tls", "-U", "--upgrade"),
)
_INDEXES = {
    **dict.fromkeys(("--index-url", "-i", "--default-index"), "--index-url"),
    **dict.fromkeys(("--extra-index-url", "--index"), "--extra-index-url"),
    **dict.fromkeys(("--find-links", "-f"), "--find-links"),
}
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")


@dataclass(frozen=True)
class Locked:
    command: list[str]
    packages: list[str] = field(default_factory=list)
    """The exact version of each package that the command named."""
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def lock_command(words: Sequence[str], environments: Environments, allow_builds: bool) -> Locked:
    """Asks the registry for the newest version that the command allows. It blocks, and may raise `Unloadable`."""
    said = [program_name(words[0]), *words[1:]]
    for launcher in _FOR_PYTHON:
        if said[: len(launcher)] == launcher:
            return _lock_python(said[len(launcher) :], environments, allow_builds)
    for launcher in _FOR_NODE:
        if said[: len(launcher)] == launcher:
            return _lock_node(said[len(launcher) :], environments)
    if said[0] in _CONTAINERS:
        reason = Message("It runs in a container, and {program} cannot be used inside the sandbox.", program=said[0])
        hint = Message("Use its `uvx` or `npx` package, or run the container yourself over HTTP and import its URL.")
        raise Refusal(reason, hint=hint)
    if said[0] == "uv" and "run" in said:
        reason = Message("`uv run` installs at every start, which a sandboxed server cannot.")
        hint = Message("Run `uv sync` in the project, and make its .venv/bin/python the command.")
        raise Refusal(reason, hint=hint)
    return Locked(list(words))


def launcher_for(packages: Sequence[str]) -> list[str]:
    """The words to put before a `Locked.command`, so that `lock_command` locks these same packages again."""
    if not packages:
        return []
    if "==" in packages[0] or " @ " in packages[0]:
        return ["uvx", "--from", packages[0], *(f"--with={package}" for package in packages[1:])]
    return ["npx", *(f"--package={package}" for package in packages)]


def _options(words: list[str], with_value: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Takes the launcher's own options off the start of `words`, and leaves the program with its arguments."""
    while words and words[0].startswith("-"):
        option, equals, value = words.pop(0).partition("=")
        if option in with_value:
            yield option, value if equals or not words else words.pop(0)
        elif option not in _SWITCHES:
            reason = Message("The console installs the package itself, and has no option {option}.", option=option)
            raise Refusal(reason, hint=Message("Remove it."))
    if not words:
        raise Refusal(Message("Its command names no package."), hint=Message("Add the package to its `args`."))


def _lock_python(words: list[str], environments: Environments, allow_builds: bool) -> Locked:
    options = list(_options(words, ("--from", "--spec", "--with", "-w", "--python", "-p", *_INDEXES)))
    sources = [value for option, value in options if option in ("--from", "--spec")]
    wanted = [*(sources or words[:1]), *(value for option, value in options if option in ("--with", "-w"))]
    wanted = [re.sub(r"^([\w.\[\],-]+)@(?=\d)", r"\1==", each.removesuffix("@latest")) for each in wanted]
    indexes = [f"{_INDEXES[option]} {value}" for option, value in options if option in _INDEXES]
    if not all(line.isprintable() for line in (*wanted, *indexes)) or any(each[:1] in "-" for each in wanted):
        raise Refusal(Message("Its command does not name a package that uv could install."))
    lines = environments.lock_requirements([*indexes, *wanted], allow_builds)
    names = set(map(_python_name, wanted))
    pinned = [line for line in lines if _python_name(line) in names or " @ " in line]
    program = words[0] if sources or not (named := _NAME.match(words[0])) else named[0]
    notes: list[str] = [
        Message("It runs on the console's own Python, and not on {python}.", python=value)
        for option, value in options
        if option in ("--python", "-p")
    ]
    return Locked([program, *words[1:]], pinned, {REQUIREMENTS: "\n".join([*indexes, *lines, ""]).encode()}, notes)


def _python_name(requirement: str) -> str:
    named = _NAME.match(requirement)
    return re.sub(r"[-_.]+", "-", named[0]).lower() if named else ""


def _lock_node(words: list[str], environments: Environments) -> Locked:
    named = [value for _, value in _options(words, ("--package", "-p"))]
    lock = environments.lock_packages(NodePackages.named(dict(map(_name_and_range, named or words[:1]))))
    root = lock["packages"][""]
    versions = {name: lock["packages"][f"node_modules/{name}"]["version"] for name in root["dependencies"]}
    # An alias keeps the package that it stands for.
    root["dependencies"] |= {name: versions[name] for name, given in root["dependencies"].items() if ":" not in given}
    root.pop("name", None)
    lock.pop("name", None)
    files = {MANIFEST: {"dependencies": root["dependencies"]}, LOCK: lock}
    name = next(iter(versions))
    program = words[0] if named else _program_of(name, lock["packages"][f"node_modules/{name}"].get("bin", {}))
    arguments = words[2:] if words[1:2] == ["--"] else words[1:]
    return Locked(
        [program, *arguments],
        [f"{name}@{version}" for name, version in versions.items()],
        {path: json.dumps(content, indent=1).encode() for path, content in files.items()},
    )


def _name_and_range(package: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@(.+))?", package)):
        reason = Message('"{package}" is not a package of the npm registry.', package=package[:200])
        raise Refusal(reason, hint=Message("Name a published package, or start its script with `node`."))
    return found[1], found[2] or "latest"


def _program_of(package: str, programs: dict[str, str]) -> str:
    """npx takes a package's only program, or the one that is named like it."""
    if len(set(programs.values())) == 1:
        return next(iter(programs))
    if (plain := package.rpartition("/")[2]) in programs:
        return plain
    reason = Message("The package {package} does not have exactly one program.", package=package)
    raise Refusal(reason, hint=Message("Write `npx --package {package} PROGRAM`.", package=package))
