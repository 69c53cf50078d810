"""Import a skill's entry point."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from skillapp.execution.worker.message import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TOP = "_skill"
FOLDER_VARIABLE = "SKILL_CONSOLE_SKILL_FOLDER"
_NEEDED_LATER = ("traceback", "unicodedata", "asyncio", "concurrent.futures.thread", f"{__package__}.signature")


def load_entry(folder: str, entry: dict[str, Any]) -> Any:
    """The function or class that `entry` names, or the module whose typed functions are skills."""
    os.chdir(os.path.dirname(os.path.join(folder, entry["file"])))
    os.environ[FOLDER_VARIABLE] = folder
    if taken := taken_names(folder, entry["roots"]):
        _import_ahead_of(set(taken))
    # Last, so that they hide nothing: a project's `src` folder, which its author had installed, and `_skill.py`.
    sys.path += filter(os.path.isdir, (os.path.join(folder, root, "src") for root in entry["roots"]))
    sys.path.append(os.path.join(os.path.dirname(__file__), "spawned"))
    module = _import_file(folder, entry["file"], entry["roots"])
    if entry["style"] == "function":
        return module
    target = getattr(module, entry["name"], None)
    if not callable(target):
        raise ImportError(
            Message("{file} has no function or class named {name!r}", file=entry["file"], name=entry["name"])
        )
    return target


def taken_names(folder: str, roots: list[str]) -> dict[str, str]:
    """Name -> path, for the skill's modules that are named like one of the standard library or like the console."""
    taken = {}
    for root in roots:
        for file in os.listdir(os.path.join(folder, root)):
            name, path = file.removesuffix(".py"), os.path.join(root, file)
            is_module = name != file or os.path.isfile(os.path.join(folder, path, "__init__.py"))
            if name == "skillapp" or (is_module and name in sys.stdlib_module_names):
                taken[name] = path
    return taken


def _import_ahead_of(names: set[str]) -> None:
    """The worker's own late imports must not meet the skill's `token.py`, and the skill must still get that."""
    before = set(sys.modules)
    for name in _NEEDED_LATER:
        import_module(name)
    for name in sys.modules.keys() - before:
        if (top := name.partition(".")[0]) in names and top not in before:
            del sys.modules[name]


def _import_file(folder: str, file: str, roots: list[str]) -> ModuleType:
    root = min((root for root in roots if not root or file.startswith(f"{root}/")), key=len, default="")
    *packages, stem = file.removeprefix(f"{root}/").removesuffix(".py").split("/")
    taken = _is_taken(packages[0] if packages else stem)
    sys.path[:0] = [os.path.normpath(os.path.join(folder, root)) for root in roots]
    if packages and not taken:
        try:
            return _import_within(os.path.join(folder, root, packages[0]), packages, stem)
        except ImportError as error:
            if "beyond top-level package" not in str(error):
                raise
    # Under a package of our own, both `import helper` and `from . import helper` work.
    module = _import_within(folder, [TOP, *file.split("/")[:-1]], stem)
    if not packages and not taken:
        sys.modules.setdefault(stem, module)
    return module


def _is_taken(name: str) -> bool:
    return name in sys.modules or name in sys.stdlib_module_names or PathFinder.find_spec(name) is not None


def _import_within(top: str, packages: list[str], stem: str) -> ModuleType:
    names = [package.replace(".", "_") for package in packages]
    for depth in range(1, len(names) + 1):
        package = quiet_package(".".join(names[:depth]), os.path.join(top, *packages[1:depth]))
        if depth > 1:
            setattr(sys.modules[".".join(names[: depth - 1])], names[depth - 1], package)
    if "." not in stem:
        return import_module(".".join([*names, stem]))
    module = ModuleType(".".join([*names, stem.replace(".", "_")]))
    module.__package__ = ".".join(names)
    sys.modules[module.__name__] = module
    _execute(os.path.join(top, *packages[1:], f"{stem}.py"), module)
    return module


def quiet_package(name: str, path: str) -> ModuleType:
    """A package whose `__init__.py` runs only if the skill asks for a name that nothing else can supply.

    Such a file tends to register the skill with the host that it was written for.
    """
    package = sys.modules[name] = ModuleType(name)
    initializer = package.__file__ = os.path.join(path, "__init__.py")
    # importlib.resources and pkgutil find a package's data files through its loader.
    package.__loader__ = loader = SourceFileLoader(name, initializer)
    package.__spec__ = ModuleSpec(name, loader, origin=initializer, is_package=True)
    package.__spec__.submodule_search_locations = package.__path__ = [path]
    package.__package__ = name

    def find_in_initializer(attribute: str) -> Any:
        # Tools ask any module for special names, so only `import *` and those that the file sets run it.
        is_probe = attribute.startswith("__") and attribute != "__all__" and not _mentions(initializer, attribute)
        if is_probe or PathFinder.find_spec(attribute, [path]):
            raise AttributeError(attribute)
        del vars(package)["__getattr__"]
        _execute(initializer, package)
        return getattr(package, attribute)

    if os.path.isfile(initializer):
        vars(package)["__getattr__"] = find_in_initializer
    return package


def _mentions(path: str, name: str) -> bool:
    with open(path, "rb") as source:
        return name.encode() in source.read()


def _execute(path: str, module: ModuleType) -> None:
    module.__file__ = path
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec", dont_inherit=True), vars(module))
