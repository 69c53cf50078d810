"""The cause and the way out, when code that ran on its author's machine fails because a worker differs from it."""

from __future__ import annotations

import codecs
import errno
import os
import re
import sys

from skillapp.execution.worker.loading import taken_names
from skillapp.execution.worker.message import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

_READ_ONLY = Message(
    "The skill's folder is read-only. Write under tempfile.gettempdir(), or keep lasting data in a service."
)
_PUBLISH_PARENT = Message("If it lies above the folder that you published, publish the parent folder.")
FRAMEWORKS = {
    "langchain": "langchain",
    "langchain_core": "langchain-core",
    "langgraph": "langgraph",
    "agents": "openai-agents",
    "fastmcp": "fastmcp",
    "mcp.server.fastmcp": "mcp<2",
}
"""A module -> the package that has it."""
_SQLITE_CANNOT_WRITE = ("unable to open database file", "attempt to write a readonly database")


def advise(error: BaseException, folder: str, roots: list[str], *, loading: bool) -> str:
    """Returns advice on an error, or "" if the error is clear without any."""
    try:
        stack = _stack(error)
        return (
            _of_taken_name(error, folder, roots)
            or _of_unrun_initializer(error, folder)
            or _of_script(error, stack, loading)
            or _of_import(error, folder, loading)
            or _of_encoding(error, folder)
            or _of_file(error, stack, folder)
            or _of_system(error, stack)
        )
    except Exception:
        return ""  # the skill's own error must still be told


def _stack(error: BaseException) -> list[CodeType]:
    stack, frames = [], error.__traceback__
    while frames:
        stack.append(frames.tb_frame.f_code)
        frames = frames.tb_next
    return stack


def _passed_through(stack: list[CodeType], module: str) -> bool:
    return any(code.co_filename.endswith((f"/{module}.py", f"<frozen {module}>")) for code in stack)


def _of_taken_name(error: BaseException, folder: str, roots: list[str]) -> str:
    if not isinstance(error, ImportError | AttributeError):
        return ""
    for name, path in taken_names(folder, roots).items():
        if any(words in str(error) for words in (f"module '{name}'", f"from '{name}'", f"named '{name}.")):
            owner = (
                Message("the console's own package")
                if name == "skillapp"
                else Message("a module of Python's standard library")
            )
            return Message(
                "{path} has the name of {owner}, and one is taken for the other. Rename it.", path=path, owner=owner
            )
    return ""


def _of_unrun_initializer(error: BaseException, folder: str) -> str:
    """After `from .config import config` in an `__init__.py` that was not run, the name still means the module."""
    if not isinstance(error, AttributeError | TypeError) or not str(error).startswith(("module '", "'module' object")):
        return ""
    for package in [vars(module) for module in list(sys.modules.values()) if type(module) is type(sys)]:
        file = package.get("__file__") or ""
        if "__getattr__" in package and file.startswith(f"{folder}/") and file.endswith("/__init__.py"):
            with open(file, encoding="utf-8", errors="replace") as source:
                if same := re.search(r"\.(\w+) import .*\b\1\b", source.read()):
                    path = os.path.relpath(file, folder)
                    return Message(
                        "{path} is not run, so `{same}` is the module. Import the name from that module itself.",
                        path=path,
                        same=same[1],
                    )
    return ""


def _of_script(error: BaseException, stack: list[CodeType], loading: bool) -> str:
    guard = Message('Move what only a script does under `if __name__ == "__main__":`.')
    if isinstance(error, SystemExit) and any(_passed_through(stack, name) for name in ("argparse", "optparse")):
        return Message(
            "A skill has no command line to parse: its entry point is given the arguments. {guard}", guard=guard
        )
    if isinstance(error, SystemExit):
        failing = Message('Exiting is a crash. To tell the caller why, return {{"success": False, "message": …}}.')
        return Message("The code exits as it is imported. {guard}", guard=guard) if loading else failing
    if isinstance(error, EOFError) and ("when reading a line" in str(error) or _passed_through(stack, "getpass")):
        return Message("Nobody can type an answer to a skill. Take the value as a parameter or a secret.")
    return ""


def _of_import(error: BaseException, folder: str, loading: bool) -> str:
    if isinstance(error, ImportError) and "beyond top-level package" in str(error):
        return Message("The module is not among the skill's files. {publish_parent}", publish_parent=_PUBLISH_PARENT)
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return ""
    if error.name in sys.stdlib_module_names:
        return Message(
            "{name} is a part of Python that this server ({platform}) lacks. Do without it.",
            name=error.name,
            platform=sys.platform,
        )
    wanted = f"/{error.name.replace('.', '/')}".casefold()
    for path in _files_in(folder):
        if f"/{path}".casefold().endswith((f"{wanted}.py", f"{wanted}/__init__.py")):
            return Message(
                "The skill has {path}. Import it by its path from the entry file's folder, in the same letter case.",
                path=path,
            )
    by_name = (
        "" if loading else Message(" A module outside the folder is published only if an `import` statement names it.")
    )
    if package := FRAMEWORKS.get(error.name):
        return Message(
            "Put the line `{package}` in a requirements.txt beside the file, and publish them together.",
            package=package,
        )
    return Message(
        "Add the module to the skill's folder, or its package to requirements.txt. {publish_parent}{by_name}",
        publish_parent=_PUBLISH_PARENT,
        by_name=by_name,
    )


def _of_encoding(error: BaseException, folder: str) -> str:
    """Python names no file when a module that is imported holds NULs."""
    if isinstance(error, SyntaxError) and "codec can't decode byte " in error.msg:
        return Message("Save that file as UTF-8.")
    if isinstance(error, SyntaxError | ValueError) and "source code string cannot contain null bytes" in str(error):
        for path in (path for path in _files_in(folder) if path.endswith(".py")):
            with open(os.path.join(folder, path), "rb") as file:
                if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                    return Message("{path} is UTF-16, which Python does not read. Save it as UTF-8.", path=path)
    return ""


def _of_file(error: BaseException, stack: list[CodeType], folder: str) -> str:
    if isinstance(error, OSError) and error.errno == errno.EROFS:
        return _READ_ONLY
    if type(error).__module__ == "sqlite3" and str(error) in _SQLITE_CANNOT_WRITE and not os.access(folder, os.W_OK):
        return Message(
            "{read_only} To only read a database, open 'file:NAME?immutable=1' with uri=True.", read_only=_READ_ONLY
        )
    if isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8" and _passed_through(stack[-1:], "codecs"):
        return Message(
            "Files are read as UTF-8 here, and this one is not. Save it as UTF-8, or give open() its encoding."
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ENOEXEC) and error.filename:
        return _of_path(os.fsdecode(error.filename), folder, started=_passed_through(stack, "subprocess"))
    return ""


def _of_path(path: str, folder: str, *, started: bool) -> str:
    if os.path.isfile(path):
        with open(path, "rb") as file:
            first = file.readline(1000)
        if b"#!" in first[:5] and (first.endswith(b"\r\n") or not first.startswith(b"#!")):
            return Message(
                "{path} was saved for Windows. Save it with LF line endings and no BOM.", path=os.path.basename(path)
            )
        return (
            Message("{path} is a Windows program, which cannot run here.", path=os.path.basename(path))
            if first[:2] == b"MZ"
            else ""
        )
    if path[1:3] in (":\\", ":/"):
        return Message(
            "That is a path on a Windows machine. Put the file in the skill's folder, and open it from there."
        )
    if not started and os.path.isfile(os.path.join(folder, path)):
        return Message(
            "The working directory is elsewhere, and os.chdir() lasts from call to call. Find the file by __file__."
        )
    wanted = os.path.relpath(path.replace("\\", "/"), folder).casefold()
    for held in _files_in(folder):
        if held.casefold() == wanted:
            return Message("The skill has {held}. Here letter case matters, and folders are separated by /.", held=held)
    if started and "/" not in path:
        return Message("The server has no program named {path}. Have it installed there, or do without it.", path=path)
    if not wanted.startswith("../"):
        return Message("This version has no such file or folder. Its Files tab shows what was published.")
    return ""


def _of_system(error: BaseException, stack: list[CodeType]) -> str:
    if isinstance(error, RuntimeError) and str(error) == "can't start new thread":
        return Message("Each thread's stack counts towards memory_mb. Raise it, or start fewer threads.")
    if isinstance(error, KeyError) and _passed_through(stack[-1:], "os"):
        return Message(
            "A skill has only its own variables. Declare this one under `secrets`, or set it on the Runtime tab."
        )
    if type(error).__module__ == "locale" and str(error) == "unsupported locale setting":
        return Message("The server lacks that locale. Use C.UTF-8, or format with a package such as Babel.")
    if isinstance(error, OSError) and error.errno in (errno.ENXIO, errno.ENOTTY) and "getlogin" in stack[-1].co_names:
        return Message("A skill has no terminal to be logged in at. Use getpass.getuser().")
    return ""


def _files_in(folder: str) -> list[str]:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(os.path.relpath(path, folder) for path in paths)
