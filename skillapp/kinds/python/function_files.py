"""Decides which files of a tree hold functions that are skills, and which functions those are."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list
from skillapp.kinds.python.function_syntax import Marked, Source
from skillapp.kinds.python.syntax import registered_classes
from skillapp.spec.diagnostics import Problem, Unloadable, did_you_mean, unloadable
from skillapp.spec.export_index import INDEX, exported_entries
from skillapp.spec.parsing.import_graph import folders_above
from skillapp.spec.parsing.layout import Layout
from skillapp.spec.parsing.scalars import is_null
from skillapp.spec.parsing.skill_folder import HANDLER, MAIN
from skillapp.spec.parsing.yaml_document import decode, read_document

EVERY = "*"
_SETTINGS = ("skills.yaml", "skills.yml")
_DECORATOR = re.compile(rb"^[ \t]*@(?:[\w.]*\.)?(?:skill|tool|function_tool)\b", re.MULTILINE)
_LIBRARY = re.compile(rb"skillapp|langchain|agents|mcp", re.IGNORECASE)
_CALL = re.compile(rb"(?:tool|\.from_function)\(", re.IGNORECASE)
_MCP_SERVER = re.compile(rb"\b(?:FastMCP|MCPServer)\b")
_NOT_THE_PRODUCT = {"test", "tests", "example", "examples", "docs", "site-packages"}


@dataclass
class Settings:
    """A folder's `skills.yaml`."""

    path: str = ""
    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def keys_for(self, function: Marked) -> list[str]:
        return [key for key in dict.fromkeys((EVERY, function.node.name, function.name)) if key in self.entries]

    def name_of(self, function: Marked) -> str:
        names = (self.entries[key].get("name") for key in reversed(self.keys_for(function)))
        return next((str(name) for name in names if isinstance(name, str)), function.name)


@dataclass
class FunctionFile:
    module: str
    source: Source
    settings: Settings
    functions: list[Marked]
    nested: list[Marked]
    """Tools that are defined inside a function or a class, and so cannot be reached."""
    warnings: list[Problem] = field(default_factory=list)
    """They concern the whole file, and are told with its first skill."""
    exported_as: str = ""


def _of_other_tools(source: Source, path: str) -> list[Problem]:
    reason = Message("This tool is not a skill, since it has no function of its own in this file.")
    fix = Message("Add a function under `@skill` that calls it.")
    return [Problem("warning", reason, path, line, fix=fix) for line in source.other_tools()]


class FunctionFinder:
    def __init__(self, layout: Layout, limits: Limits) -> None:
        self._layout, self._limits = layout, limits
        self._exported = exported_entries(layout.files.get(f"{layout.top}/{INDEX}", b""))
        self._settings: dict[str, Settings] = {}
        self._settings_paths = {
            posixpath.dirname(path): path
            for path in sorted(layout.loose, reverse=True)
            if posixpath.basename(path).lower() in _SETTINGS
        }
        self.unreadable: list[tuple[str, Unloadable]] = []
        """Files that seem to hold tools, and do not parse or hold none that is a function."""

    def find(self) -> list[FunctionFile]:
        modules = sorted(filter(self._is_candidate, self._layout.loose))
        files = [file for file in map(self._read, modules) if file]
        for file in {file.settings.path: file for file in reversed(files) if not file.exported_as}.values():
            file.warnings += self._unknown_keys(file.settings)
        return files

    def _is_named(self, module: str) -> bool:
        path = self._layout.in_tree(module)
        return path == self._layout.only or path in self._exported

    def _is_candidate(self, module: str) -> bool:
        if not module.endswith(".py") or self._is_named(module):
            return module.endswith(".py")
        *folders, name = self._layout.in_tree(module).split("/")
        if self._layout.only or (folders and folders[0] in self._exported.values()):
            return False
        if posixpath.dirname(module) in self._settings_paths:
            return True
        content = self._layout.files[module].replace(b"\0", b"")
        is_aside = name.startswith("test_") or not _NOT_THE_PRODUCT.isdisjoint(map(str.lower, folders))
        may_mark = _LIBRARY.search(content) and (b"@" in content or _CALL.search(content))
        return not is_aside and bool(may_mark or _DECORATOR.search(content))

    def _read(self, module: str) -> FunctionFile | None:
        content, path = self._layout.files[module], self._layout.in_tree(module)
        try:
            source = Source(content, path)
        except Unloadable as refusal:
            text = content.replace(b"\0", b"")
            seems_meant = self._is_named(module) or (_DECORATOR.search(text) and _LIBRARY.search(text))
            if seems_meant and b"register_skill" not in text and module not in self._of_other_skills:
                self.unreadable.append((path, refusal))
            return None
        settings, is_tool = self._settings_beside(module), partial(self._is_tool, module)
        file = FunctionFile(module, source, settings, [], list(filter(is_tool, source.nested_tools())))
        file.exported_as = self._exported.get(path, "")
        file.functions = [each for each in source.functions if is_tool(each) or each.node.name in settings.entries]
        if self._is_named(module) and not (file.nested or any(map(is_tool, source.functions))):
            self._add_plain(file, path)
        asked = self._is_named(module) or settings.path or any(each.own for each in (*file.functions, *file.nested))
        others = _of_other_tools(source, path)
        if (
            others
            and not (file.functions or file.nested or registered_classes(source.module))
            and self._is_named(module)
        ):
            self.unreadable.append((path, Unloadable(*(replace(each, level="error") for each in others))))
        if not (file.functions or file.nested) or (not asked and module in self._of_other_skills):
            return None
        file.warnings += others
        return file

    def _is_tool(self, module: str, function: Marked) -> bool:
        if not function.by_server:
            return bool(function.decorators)
        return any(_MCP_SERVER.search(self._layout.files[path]) for path in self._layout.imported_by(module))

    def _add_plain(self, file: FunctionFile, path: str) -> None:
        if registered_classes(file.source.module):
            return
        listed = file.functions
        public = [each for each in file.source.functions if not each.node.name.startswith("_") or each in listed]
        public = [each for each in public if each in listed or not (each.node.name == "main" and file.source.runs_main)]
        file.functions = [each for each in public if each.is_typed_and_documented or each in listed]
        taken = {each.node.name for each in file.functions}
        if left := [each.node for each in public if each.node.name not in taken]:
            names = comma_list([node.name for node in left[:10]] + ["…"] * (len(left) > 10))
            reason = Message("Functions that lack a docstring or a type are not skills: {names}.", names=names)
            file.warnings.append(Problem("warning", reason, path, left[0].lineno))

    @cached_property
    def _of_other_skills(self) -> set[str]:
        """The code of the skills that are folders or classes. A framework's tool there is part of how they work."""
        layout = self._layout
        entries = [f"{folder}/{name}" for folder in layout.folders for name in (MAIN, HANDLER)]
        entries += [path for path in layout.loose if path.endswith(".py") and b"register_skill" in layout.files[path]]
        return {module for entry in entries if entry in layout.files for module in layout.imported_by(entry)}

    def _settings_beside(self, module: str) -> Settings:
        folder = next(folders_above(module))
        if folder not in self._settings:
            path = self._settings_paths.get(folder, "")
            self._settings[folder] = settings = Settings(path)
            try:
                if path:
                    self._read_settings(settings, self._layout.in_tree(path))
            except Unloadable as refusal:
                settings.problems += refusal.problems
        return self._settings[folder]

    def _read_settings(self, settings: Settings, file: str) -> None:
        document = read_document(decode(self._layout.files[settings.path], file), file, self._limits)
        entries = {} if is_null(document.value) else document.value
        fix = Message("Write each skill's name, and its fields under it, as in `get_order: {{effects: read}}`.")
        if not isinstance(entries, dict):
            raise unloadable(Message("It is not a map from names to fields."), file, 1, fix)
        for key, fields in entries.items():
            if not isinstance(fields, dict) and not is_null(fields):
                raise unloadable(Message('"{key}" has no map of fields.', key=key), file, document.lines.get(key), fix)
        settings.entries = {key: fields if isinstance(fields, dict) else {} for key, fields in entries.items()}
        settings.lines, settings.problems = document.lines, list(document.warnings)

    def _unknown_keys(self, settings: Settings) -> Iterator[Problem]:
        folder = posixpath.dirname(settings.path)
        beside = [path for path in self._layout.loose if path.endswith(".py") and posixpath.dirname(path) == folder]
        words = {word.decode() for path in beside for word in re.findall(rb"[\w./-]+", self._layout.files[path])}
        for key in sorted(settings.entries.keys() - words - {EVERY}):
            reason = Message('No function beside this file is named "{key}", so its fields have no effect.', key=key)
            file = self._layout.in_tree(settings.path)
            yield Problem("warning", reason, file, settings.lines.get(key), fix=did_you_mean(key, words))
