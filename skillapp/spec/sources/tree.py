"""A tree of files to find skills in, and how one is read from disk."""

import os
import posixpath
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.spec.diagnostics import OverLimit, Problem, Unloadable, unloadable
from skillapp.spec.files import Files, with_mode
from skillapp.spec.parsing.import_graph import ImportGraph, folders_above
from skillapp.spec.sources.formats import Format, format_of, what_to_do

DEFINITIONS = ("skill.md", "describe.yaml", "describe.yml")
_LONGEST_PATH, _LONGEST_NAME = 1000, 255
_ENVIRONMENT_MARK = "pyvenv.cfg"
_LISTS_OF_PACKAGES = ("/requirements.txt", "/pyproject.toml")
_CLUTTER = {".git", ".hg", ".svn", ".idea", ".vscode", "__macosx", ".ds_store", "thumbs.db", "desktop.ini"}
_CLUTTER |= {"icon\r", ".vs", "$recycle.bin"}
_CLUTTER |= {"__pycache__", ".venv", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache", "node_modules"}
# These hold a developer's own secrets, and every viewer can read a version's files.
_CLUTTER |= {".env", ".env.local"}
_CLUTTER_STARTS = ("._", ".#", "~$")
_CLUTTER_ENDS = (".pyc", ".swp", "~", ":Zone.Identifier")
LEFT_OUT = {
    "unsafe": Message("The file has a name that is not safe as a path, and is left out."),
    "long": Message("The file has too long a name, and is left out."),
}


@dataclass(frozen=True)
class Tree:
    files: Files
    name: str = ""
    """The top folder's own name."""
    problems: tuple[Problem, ...] = ()
    """Files that could not be read. Each is reported with the skill that holds it."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Symbolic link -> its target, as written. None is followed on disk."""
    only: str = ""
    """The one Python file that was asked for, if any. The other files are there for it to import."""
    commit: str = ""
    uncommitted: frozenset[str] = frozenset()
    """The paths at which the tree differs from its commit."""
    folder: Path | None = field(default=None, compare=False)
    """Where on disk it was read from."""


def is_clutter(name: str) -> bool:
    """Says whether an editor, a tool or an operating system left this file or folder."""
    return name.lower() in _CLUTTER or name.startswith(_CLUTTER_STARTS) or name.endswith(_CLUTTER_ENDS)


def virtual_environments(paths: Iterable[str]) -> set[str]:
    """Finds the virtual environments below the top folder, whatever their names."""
    return {posixpath.dirname(path) for path in paths if path.endswith(f"/{_ENVIRONMENT_MARK}")}


def is_left_out(path: str, environments: Set[str] = frozenset()) -> bool:
    """Says whether the path is clutter, or lies in clutter or in one of the virtual environments."""
    if any(map(is_clutter, path.split("/"))):
        return True
    # The path's length is not yet checked, and listing the folders of a vast one is slow.
    return bool(environments) and not environments.isdisjoint(folders_above(path[:_LONGEST_PATH]))


def link_target(link: str, target: str) -> str | None:
    """The path in the tree that a link names, or None if it leaves the tree."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return None if path == ".." or path.startswith(("/", "../")) else path


def path_fault(path: str) -> Literal["unsafe", "long", ""]:
    """Says why a path could not be written to disk again, if it could not."""
    parts = path.split("/")
    if re.search(r"[\x00-\x1f\\]", path) or not {"", ".", ".."}.isdisjoint(parts):
        return "unsafe"
    return "long" if len(path) > _LONGEST_PATH or any(len(part.encode()) > _LONGEST_NAME for part in parts) else ""


class Budget:
    """Refuses a source as soon as it passes a limit."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._files = self._bytes = 0

    def spend(self, path: str, size: int) -> None:
        self._files += 1
        self._bytes += size
        if self._files > self._limits.archive_files:
            raise OverLimit(
                Message(
                    "The source has more than the limit of {archive_files:,} files.",
                    archive_files=self._limits.archive_files,
                )
            )
        if self._bytes > self._limits.archive_bytes:
            reason = Message(
                "Unpacked, the source is larger than the limit of {archive_bytes:,} bytes.",
                archive_bytes=self._limits.archive_bytes,
            )
            raise OverLimit(reason)
        if path.count("/") >= self._limits.depth:
            raise unloadable(
                Message("Folders are nested deeper than the limit of {depth} levels.", depth=self._limits.depth),
                path[:200],
            )


def oversized(path: str, size: int, limits: Limits) -> Problem:
    return Problem(
        "error",
        Message(
            "The file has {size:,} bytes, and a skill's limit is {skill_bytes:,}.",
            size=size,
            skill_bytes=limits.skill_bytes,
        ),
        path,
    )


def read_folder(path: Path, limits: Limits) -> Tree:
    """`path` is a folder, or one skill's own file. Raises `Unloadable`."""
    try:
        path = path.resolve(strict=True)
        if path.is_dir():
            return _read_all(path, limits)
        if path.name.lower() in DEFINITIONS or (path.suffix == ".py" and _is_skill_folder(path.parent)):
            return _read_all(path.parent, limits)
        if path.suffix == ".py":
            return _read_class_file(path, limits)
        if found := _format_on_disk(path, limits):
            raise Unloadable(what_to_do(found, path.name))
    except OSError as error:
        raise unloadable(Message("It cannot be read: {strerror}.", strerror=error.strerror), str(path)) from None
    except RuntimeError:
        raise unloadable(Message("It cannot be read: its links form a loop."), str(path)) from None
    fix = Message("Give a folder, a zip, a SKILL.md, a describe.yaml or a Python file.")
    raise unloadable(Message("This kind of file is not a skill."), str(path), fix=fix)


def _format_on_disk(path: Path, limits: Limits) -> Format | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return format_of(path.name, file.read(limits.archive_bytes))


def _is_skill_folder(folder: Path) -> bool:
    return any(child.name.lower() in DEFINITIONS for child in folder.iterdir())


def _read_all(top: Path, limits: Limits, wanted: Callable[[str], bool] = bool) -> Tree:
    files, links = {}, {}
    problems: list[Problem] = []
    budget = Budget(limits)
    for name, entry in _walk(top, problems, wanted):
        try:
            status = entry.stat(follow_symlinks=False)
            too_large = status.st_size > limits.skill_bytes
            budget.spend(name, 0 if too_large else status.st_size)
            if fault := path_fault(name):
                problems.append(Problem("warning", LEFT_OUT[fault], name))
            elif too_large:
                problems.append(oversized(name, status.st_size, limits))
            elif stat.S_ISLNK(status.st_mode):
                links[name] = _relative_target(Path(entry.path), top)
            elif stat.S_ISREG(status.st_mode):
                files[name] = with_mode(Path(entry.path).read_bytes(), status.st_mode)
        except OSError as error:
            problems.append(
                Problem("error", Message("The file cannot be read: {strerror}.", strerror=error.strerror), name)
            )
    return Tree(files, _printable(top.name), tuple(problems), links, folder=top)


def _walk(top: Path, problems: list[Problem], wanted: Callable[[str], bool]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    waiting = [(str(top), "")]
    while waiting:
        folder, prefix = waiting.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            if not prefix:
                raise
            problems.append(
                Problem(
                    "error", Message("The folder cannot be read: {strerror}.", strerror=error.strerror), prefix[:-1]
                )
            )
            continue
        if prefix and any(entry.name == _ENVIRONMENT_MARK for entry in entries):
            continue
        for entry in entries:
            name = prefix + _printable(entry.name)
            if is_clutter(entry.name) or not wanted(name):
                continue
            if not entry.is_dir(follow_symlinks=False):
                yield name, entry
            else:
                waiting.append((entry.path, f"{name}/"))


def _printable(name: str) -> str:
    """Normalizes a name, because macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def _relative_target(link: Path, top: Path) -> str:
    target = link.readlink()
    if target.is_absolute() and target.is_relative_to(top):
        target = Path(os.path.relpath(target, link.parent))
    return _printable(target.as_posix())


class _Disk(Mapping[str, bytes]):
    """Reads a file only when it is asked for by name."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._read: dict[str, bytes] = {}

    def __getitem__(self, name: str) -> bytes:
        if name not in self._read:
            path = self._top / name
            if not path.is_file() or path.resolve() != path:
                raise KeyError(name)
            self._read[name] = path.read_bytes()
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read)

    def __len__(self) -> int:
        return len(self._read)


def _read_class_file(path: Path, limits: Limits) -> Tree:
    """Reads the file from the folder that its imports start from, so that it is the same skill as in its tree."""
    top = path.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    top = top.parent
    graph, entry = ImportGraph(_Disk(top)), path.relative_to(top).as_posix()
    reach = graph.reach(entry)
    home, root = posixpath.dirname(entry), reach.roots[-1]
    named = {path for module in reach.modules for path in graph.paths_named_in(module)}
    needed = reach.modules | named | {f"{home}/tests"}
    if root == "src" and (top / "pyproject.toml").is_file():
        root, needed = "", needed | {"pyproject.toml"}
    on_the_way = {folder for name in needed for folder in folders_above(name)}

    def is_needed(name: str) -> bool:
        # The file may lie in a crowded folder, such as Downloads.
        name = posixpath.join(root, name)
        beside = posixpath.dirname(name) == home and name.endswith((".py", ".yaml", ".yml", "cases.json"))
        above = posixpath.dirname(name) in reach.roots and name.lower().endswith(_LISTS_OF_PACKAGES)
        return beside or above or name in on_the_way or not needed.isdisjoint([name, *folders_above(name)])

    tree = _read_all(top / root, limits, is_needed)
    return replace(tree, only=_printable(path.relative_to(top / root).as_posix()))
