"""Reads the skills that are functions. Each file is imported once, in a worker, for all of its functions."""

import ast
import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from pydantic import ValidationError

from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list
from skillapp.kinds.python.frameworks import missing_frameworks
from skillapp.kinds.python.function_files import FunctionFile, FunctionFinder
from skillapp.kinds.python.function_syntax import Marked
from skillapp.spec.approval import lookalikes
from skillapp.spec.diagnostics import Diagnostics, Problem, Unloadable, did_you_mean, has_errors, unloadable
from skillapp.spec.files import DescribeClass, Found, digest_of_files
from skillapp.spec.model import Entry, FileEntry, Frozen, SkillSpec
from skillapp.spec.parsing.dependencies import PYPROJECT, read_dependencies
from skillapp.spec.parsing.fields import build_spec, tidy_keys
from skillapp.spec.parsing.import_graph import folders_above
from skillapp.spec.parsing.layout import REQUIREMENTS, Bundle, Layout, within
from skillapp.spec.parsing.schema_shorthand import is_whole_schema
from skillapp.spec.parsing.skill_folder import Reader
from skillapp.spec.parsing.yaml_document import decode, read_document

Imports = dict[tuple[str, Entry], dict[str, Any] | Unloadable]
"""What came of each import. An export holds the same file once for each of its skills."""


class _Described(Frozen):
    """What a worker says of one function."""

    fields: dict[str, Any] = {}
    given: dict[str, Any] = {}
    """The arguments of `@skill`."""
    contexts: dict[str, list[str]] = {}
    unfit: str = ""
    subject: str = ""


def function_readers(layout: Layout, describe: DescribeClass) -> list[Reader]:
    limits = Limits.from_environment()
    finder = FunctionFinder(layout, limits)
    files, imports = finder.find(), Imports()
    readers: list[Reader] = [
        (path, partial(Found, path, posixpath.basename(path)[:-3], None, problems=tuple(refusal.problems)))
        for path, refusal in finder.unreadable
    ]
    neighbours = Counter(posixpath.dirname(file.module) for file in files)
    for file in files:
        alone = neighbours[posixpath.dirname(file.module)] == 1
        reader = _FileReader(file, layout, partial(_import_once, describe, imports), limits, alone=alone)
        every = [*file.functions, *file.nested]
        wanted = [each for each in every if _callable(file.settings.name_of(each)) == file.exported_as] or every
        readers += [(reader.path, partial(reader.read, each)) for each in wanted]
    return readers


def _import_once(describe: DescribeClass, imports: Imports, files: Any, entry: Entry, requirements: str) -> Any:
    if (key := (digest_of_files(files), entry)) not in imports:
        try:
            imports[key] = describe(files, entry, requirements)
        except Unloadable as refusal:
            imports[key] = refusal
    return imports[key]


class _FileReader:
    def __init__(self, file: FunctionFile, layout: Layout, describe: DescribeClass, limits: Limits, *, alone: bool):
        self._file, self._layout, self._describe, self._limits = file, layout, describe, limits
        self._cases = layout.cases_of(file.module, alone=alone)
        self.path = layout.in_tree(file.module)

    def read(self, function: Marked) -> Found:
        file = self._file
        try:
            if has_errors(file.settings.problems):
                raise Unloadable(*file.settings.problems)
            self._check_reachable(function)
            spec, problems = self._build(function)
        except Unloadable as refusal:
            refusals = tuple(dict.fromkeys([*refusal.problems, *self._shared(function)]))
            return Found(self.path, file.settings.name_of(function)[:64], None, problems=refusals)
        root = self._layout.in_tree(self._bundle.root)
        return Found(self.path, spec.name, spec, self._bundle.files, (*problems, *self._shared(function)), root)

    def _shared(self, function: Marked) -> list[Problem]:
        file = self._file
        return [*file.settings.problems, *file.warnings] if [function] == file.functions[:1] else []

    def _check_reachable(self, function: Marked) -> None:
        node = function.node
        if function in self._file.nested:
            reason = Message(
                "`{name}` is defined inside a function or a class, so it cannot be called.", name=node.name
            )
            fix = Message("Move it to the top level of the file.")
            if function.by_server:
                fix = Message(
                    "Import the whole server with `mcp import --config`, or move the function to the top level."
                )
            raise unloadable(reason, self.path, node.lineno, fix)
        last = [each.node for each in self._file.source.functions if each.node.name == node.name][-1]
        if last is not node:
            reason = Message("`{name}` is defined again on line {line}.", name=node.name, line=last.lineno)
            raise unloadable(reason, self.path, node.lineno, Message("Rename one of the two functions."))

    @cached_property
    def _bundle(self) -> Bundle:
        """All the file's skills have the same files, which is what lets them share workers."""
        layout, module = self._layout, self._file.module
        held = {path: layout.files[path] for path in (module, self._file.settings.path) if path} | self._cases
        bundle = layout.bundle(module, held)
        if not (listing := self._dependency_file()):
            if bundle.requirements or not (missing := missing_frameworks(bundle.files)):
                return bundle
            reason = Message(
                "The file lists no packages, so it gets the newest of these: {packages}.", packages=comma_list(missing)
            )
            fix = Message("Pin the version in a requirements.txt, a pyproject.toml or a PEP 723 header.")
            self._file.warnings.append(Problem("warning", reason, self.path, fix=fix))
            listed = "".join(f"{line}\n" for line in missing).encode()
            return replace(bundle, files=bundle.files | {REQUIREMENTS: listed}, requirements=REQUIREMENTS)
        name = within(listing, bundle.root) if bundle.root in folders_above(listing) else PYPROJECT
        files = {path: content for path, content in bundle.files.items() if path != bundle.requirements}
        return replace(bundle, files=files | {name: layout.files[listing]}, requirements=name)

    def _dependency_file(self) -> str:
        """Finds the file's own header, or else a `pyproject.toml` that is nearer than any `requirements.txt`."""
        layout, module = self._layout, self._file.module
        if read_dependencies(layout.files[module], self.path) is not None:
            return module
        for folder in folders_above(module):
            if f"{folder}/{REQUIREMENTS}" in layout.files:
                break
            path = f"{folder}/{PYPROJECT}"
            if path in layout.files and read_dependencies(layout.files[path], layout.in_tree(path)) is not None:
                return path
        return ""

    @cached_property
    def _imported(self) -> dict[str, Any] | Unloadable:
        file, bundle = self._file, self._bundle
        listed = [each.literal("secrets") for each in file.functions]
        listed += [fields.get("secrets") for fields in file.settings.entries.values()]
        secrets = {str(name) for names in listed if isinstance(names, list | tuple) for name in names}
        entry = FileEntry(
            file=within(file.module, bundle.root),
            roots=bundle.roots,
            functions=tuple(each.node.name for each in file.functions),
            secrets=tuple(sorted(filter(str.isidentifier, secrets))),
        )
        return self._describe(bundle.files, entry, bundle.requirements)

    def _described(self, function: Marked) -> _Described:
        if isinstance(self._imported, Unloadable):
            raise Unloadable(*map(self._placed, self._imported.problems))
        name, line = function.node.name, function.node.lineno
        try:
            described = _Described.model_validate(self._imported.get("functions", {})[name])
        except (ValidationError, LookupError, TypeError):
            described = _Described(unfit="undefined")
        if described.unfit:
            reason, fix = _why_unfit(described.unfit, name, described.subject)
            raise unloadable(reason, self.path, line, fix)
        for parameter, attributes in described.contexts.items():
            if use := function.use_beyond(parameter, attributes):
                reason = Message(
                    "`{name}` uses `{use}` of its framework's context, which the console does not have.",
                    name=name,
                    use=ast.unparse(use),
                )
                raise unloadable(reason, self.path, use.lineno, _TAKE_AS_PARAMETER)
        return described

    def _placed(self, problem: Problem) -> Problem:
        if problem.file not in self._bundle.files:
            return replace(problem, file=problem.file or self.path)
        return replace(problem, file=self._layout.in_tree(posixpath.join(self._bundle.root, problem.file)) or self.path)

    def _build(self, function: Marked) -> tuple[SkillSpec, list[Problem]]:
        described, bundle, settings = self._described(function), self._bundle, self._file.settings
        node, layers = function.node, [settings.entries[key] for key in settings.keys_for(function)]
        lines = dict.fromkeys(("", "name", "description", "parameters"), node.lineno)
        lines |= {f"parameters.{each.arg}": each.lineno for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        given = (each for decorator in function.decorators for each in getattr(decorator, "keywords", ()))
        lines |= {each.arg: each.lineno for each in given if each.arg and lookalikes({each.arg: True})}
        diagnostics = Diagnostics(self.path, dict(lines))
        fields, mended = self._mended(function, _overlaid(described.fields, described.given, diagnostics), described)
        file = within(self._file.module, bundle.root)
        entry = Entry(file=file, style="function", name=node.name, roots=bundle.roots)
        for key in settings.keys_for(function):
            # A negative line is one of skills.yaml.
            inner = {path[len(key) + 1 :]: -n for path, n in settings.lines.items() if path.startswith(f"{key}.")}
            diagnostics.lines |= inner
            fields = _overlaid(fields, settings.entries[key], diagnostics)
        try:
            spec = build_spec(fields, "python", "", diagnostics, definition=file, requirements=bundle.requirements)
        except Unloadable as refusal:
            raise Unloadable(*map(self._in_settings, refusal.problems)) from None
        located = {"entry": entry, "lines": lines, "fingerprint": self._fingerprint(node.name, spec, layers)}
        if diagnostics.lines.get("approval", 0) < 0:
            lines |= {path: -line for path, line in diagnostics.lines.items() if path.split(".")[0] == "approval"}
            located["approval_file"] = within(settings.path, bundle.root)
        problems = [*map(self._in_settings, diagnostics.problems), *self._undeclared_variables(spec, node.lineno)]
        return spec.model_copy(update=located), [*mended, *problems]

    def _mended(
        self, function: Marked, fields: dict[str, Any], described: _Described
    ) -> tuple[dict[str, Any], list[Problem]]:
        """Frameworks allow a tool with no description, or with a name that a model cannot call."""
        settings, node, problems = self._file.settings, function.node, []
        chosen = {key.lower() for name in settings.keys_for(function) for key in settings.entries[name]}
        name = str(described.fields.get("name"))
        if not fields.get("description") and "description" not in chosen:
            reason = Message("`{name}` has no docstring to describe it.", name=node.name)
            fix = Message("Say in one what it does and when to use it.")
            if function.own or not function.decorators:
                raise unloadable(reason, self.path, node.lineno, fix)
            problems.append(Problem("warning", reason, self.path, node.lineno, fix=fix))
            fields = fields | {"description": f"The tool {name}."}
        if fields.get("name") == name and "name" not in chosen and (usable := _callable(name)) != name:
            reason = Message('A model cannot call "{name}", so the skill is named {usable}.', name=name, usable=usable)
            fix = Message("To choose another, give it a `name` in skills.yaml.")
            problems.append(Problem("warning", reason, self.path, node.lineno, fix=fix))
            fields = fields | {"name": usable}
        return fields, problems

    def _in_settings(self, problem: Problem) -> Problem:
        if (problem.line or 0) >= 0:
            return problem
        return replace(problem, file=self._layout.in_tree(self._file.settings.path), line=-(problem.line or 0))

    def _undeclared_variables(self, spec: SkillSpec, line: int) -> Iterator[Problem]:
        assert isinstance(self._imported, dict)
        for name in self._imported.get("variables", ()):
            if name not in spec.secrets:
                reason = Message("The file reads the variable {name} as it loads, so this skill needs it.", name=name)
                fix = Message('List it in `secrets`, under "*" in skills.yaml, or set it on the Runtime tab.')
                yield Problem("warning", reason, self.path, line, fix=fix)

    def _fingerprint(self, function: str, spec: SkillSpec, layers: list[dict[str, Any]]) -> str:
        """A digest of the version's files, less the code, fields and cases that are other skills' alone."""
        root, file = self._bundle.root, self._file
        files = dict(self._bundle.files)
        if not self._is_imported_back:
            files[spec.definition] = file.source.text_for(function)
        if spec.requirements.endswith(PYPROJECT):
            files[spec.requirements] = json.dumps(read_dependencies(files[spec.requirements], PYPROJECT)).encode()
        files.pop(within(file.settings.path, root), None)
        for path, cases in self._listed_cases.items():
            own = [case for case in cases if not isinstance(case, dict) or case.get("skill", spec.name) == spec.name]
            files[within(path, root)] = json.dumps(own).encode()
        return digest_of_files(files | {"": json.dumps([function, layers, spec.description, spec.parameters]).encode()})

    @cached_property
    def _is_imported_back(self) -> bool:
        """A module that imports the file may call any of its functions."""
        module = self._file.module
        others = self._layout.imported_by(module) - {module}
        stem = re.escape(posixpath.basename(module)[:-3].encode())
        imports = re.compile(rb"^\s*(?:from|import)\s.*\b%b\b" % stem, re.MULTILINE)
        return any(imports.search(self._layout.files[path]) for path in others)

    @cached_property
    def _listed_cases(self) -> dict[str, list[Any]]:
        listed = {}
        for path, content in self._cases.items():
            try:
                cases = read_document(decode(content, path), path, self._limits).value
            except Unloadable:
                continue
            if isinstance(cases := cases.get("cases") if isinstance(cases, dict) else cases, list):
                listed[path] = cases
        return listed


def _callable(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name) if name.isascii() else name


def _overlaid(fields: dict[str, Any], given: dict[str, Any], diagnostics: Diagnostics) -> dict[str, Any]:
    """Given fields replace the function's own, but a map of `parameters` adds keywords to those that it has."""
    given = tidy_keys(given, diagnostics)
    for section in sorted(given.keys() & SkillSpec.kinds.keys()):
        diagnostics.error(
            section, Message("A function cannot have `{section}`.", section=section), Message("Remove it.")
        )
    added = given.get("parameters")
    if added is None or is_whole_schema(added):
        return fields | given
    schema = fields.get("parameters", {})
    properties = dict(schema.get("properties", {}))
    if not isinstance(added, dict) or not all(isinstance(keywords, dict) for keywords in added.values()):
        fix = Message("Write one such as `{{token: {{secret: true}}}}`.")
        diagnostics.error("parameters", Message("`parameters` is not a map from parameters to keywords."), fix)
        added = {}
    for name, keywords in added.items():
        if name in properties:
            properties[name] = properties[name] | keywords
        else:
            reason = Message('The function has no parameter "{name}".', name=name)
            diagnostics.error(f"parameters.{name}", reason, did_you_mean(name, properties))
    return fields | given | {"parameters": schema | {"properties": properties}}


_TAKE_AS_PARAMETER = Message("Take the value as an ordinary parameter, which `from_context` can hide from models.")


def _why_unfit(kind: str, name: str, subject: str) -> tuple[str, str]:
    if kind == "injected":
        reason = Message(
            '`{name}` needs "{subject}" from its framework\'s context, which the console does not have.',
            name=name,
            subject=subject,
        )
        return reason, _TAKE_AS_PARAMETER
    if kind == "dropped":
        reason = Message('LangChain leaves "{subject}" out of the schema of `{name}`.', name=name, subject=subject)
        return reason, Message("Rename the parameter, or add it to `args_schema`.")
    if kind == "guarded":
        reason = Message("`{name}` has `{subject}`, which the console would not enforce.", name=name, subject=subject)
        return reason, Message("Make that check inside the function, or leave the tool out.")
    if kind == "wrapped":
        reason = Message("A decorator turns `{name}` into a {subject}, which is no tool.", name=name, subject=subject)
        return reason, Message("Put the tool's decorator above the others.")
    if kind == "type":
        reason = Message("`{name}` takes `{subject}`, which JSON cannot carry.", name=name, subject=subject)
        return reason, Message("Give it a type such as text, a number, a list, a dataclass or a pydantic model.")
    if kind == "undefined":
        reason = Message("`{name}` does not exist once the file is imported.", name=name)
        return reason, Message("Define it at the top level, outside any `if`.")
    reason = Message("`{name}` cannot be described. {subject}", name=name, subject=subject)
    return reason, Message("Give each parameter a type that JSON can carry, and each field a JSON value.")
