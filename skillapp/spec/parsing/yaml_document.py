"""Reads YAML or JSON into values and their lines, within limits. Unquoted scalars stay `Plain` until they are typed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.spec.diagnostics import Problem, unloadable
from skillapp.spec.parsing.scalars import Plain, as_number, settle
from skillapp.spec.parsing.yaml_repair import quote_value_at

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGS = {_STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq", "timestamp")}
_SURROGATE_PAIR = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_SLIPS = {
    r"^ *\t": Message("Indent with spaces, not tabs."),
    r"^[ -]*[\w-]+：": Message("A full-width colon (：) follows a field's name: type `: ` instead."),
    r"^[ -]*(?:[\w-]+:)?[\xa0\u3000]": Message("A no-break or full-width space stands where a plain one must."),
    r"^[ -]*[\w-]+:[^\s/]": Message("Put a space after the colon that follows a field's name."),
    r"^```": Message("Remove the Markdown code fence."),
    r"^\s*(?://|/\*)": Message("JSON has no comments, and those of YAML begin with #."),
}
_MAX_REPAIRS = 50
_LONGEST_PATH = 200


@dataclass
class YamlDocument:
    value: Any = None
    lines: dict[str, int] = field(default_factory=dict)
    """Dotted path -> line."""
    warnings: list[Problem] = field(default_factory=list)
    repeated: list[tuple[str, int]] = field(default_factory=list)
    """Each key that a map gives again, with its line. It has a warning too."""


def decode(content: bytes, file: str) -> str:
    """The file's text, with no byte-order mark and with line feeds alone."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise unloadable(Message("The file is not UTF-8 text."), file, line, Message("Save it as UTF-8.")) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise unloadable(Message("The file holds a NUL character."), file, line, Message("Save it as UTF-8 text."))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_document(text: str, file: str, limits: Limits) -> YamlDocument:
    """Raises `Unloadable`. Text that only lacks its quotes is read as text, with a warning."""
    if len(text) > limits.argument_bytes:
        reason = Message(
            "The YAML is longer than the limit of {argument_bytes:,} characters.",
            argument_bytes=limits.argument_bytes,
        )
        raise unloadable(reason, file, 1)
    is_json = _is_json(text)
    if is_json:
        text = _json_as_yaml(text)
    repairs: list[Problem] = []
    while True:
        try:
            document = _Builder(text, file, limits, is_json).build()
        except yaml.MarkedYAMLError as error:
            # libyaml looks ahead, and so may meet its own limit before we meet ours.
            if error.problem_mark and "nesting depth" in str(error.problem):
                raise unloadable(_too_deep(limits), file, error.problem_mark.line + 1) from None
            text = _repair(text, error, file, repairs)
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, text.find(chr(error.character))) + 1
            reason = Message("YAML does not allow the control character U+{character:04X}.", character=error.character)
            raise unloadable(reason, file, line, Message("Remove it.")) from None
        else:
            document.warnings[:0] = repairs
            return document


def _too_deep(limits: Limits) -> str:
    return Message("The YAML is nested deeper than the limit of {depth} levels.", depth=limits.depth)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, but for tabs and for characters escaped as two halves."""
    joined = _SURROGATE_PAIR.sub(lambda pair: pair[0] if pair[0] == "\\\\" else json.loads(f'"{pair[0]}"'), text)
    return joined.replace("\t", " ")


def _repair(text: str, error: yaml.MarkedYAMLError, file: str, repairs: list[Problem]) -> str:
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    repair = quote_value_at(text, marks[0]) if len(repairs) < _MAX_REPAIRS else None
    # If quotes did not help once, the fault is elsewhere, and quoting again would only double every backslash.
    if repair and all(earlier.line != repair.line for earlier in repairs):
        reason = Message('The value of "{key}" is not valid YAML without quotes, and was read as text.', key=repair.key)
        repairs.append(Problem("warning", reason, file, repair.line, fix=Message("Put it in quotes.")))
        return repair.text
    # An unclosed quote or bracket is noticed far below the line that opened it.
    unclosed = "flow" in (error.context or "") or "scanning" in (error.context or "")
    line = (marks[-1] if unclosed else marks[0]) + 1
    cause = " ".join(filter(None, (error.problem, error.context)))
    raise unloadable(Message("The YAML cannot be read: {cause}.", cause=cause), file, line, _likely_fix(text, line))


def _likely_fix(text: str, line: int) -> str:
    """These slips are hard to see, and the parser stumbles on their line or just below it."""
    near = "\n".join(text.split("\n")[max(line - 3, 0) : line])
    fixes = (fix for slip, fix in _SLIPS.items() if re.search(slip, near, re.MULTILINE))
    return next(fixes, Message("Check the indentation, quotes and brackets there."))


@dataclass
class _Node:
    value: Any
    size: int = 1
    height: int = 0

    def hold(self, child: "_Node") -> None:
        self.size += child.size
        self.height = max(self.height, child.height + 1)


class _Builder:
    """Builds from parser events, so that a deep or self-multiplying document is stopped before it exists."""

    def __init__(self, text: str, file: str, limits: Limits, is_json: bool) -> None:
        self.events: Iterator[Any] = iter(yaml.parse(text, Loader=_LOADER))
        self.file, self.limits, self.is_json = file, limits, is_json
        self.text_lines = re.split("[\n\x85\u2028\u2029]", text)
        self.anchors: dict[str, _Node] = {}
        self.document = YamlDocument()

    def build(self) -> YamlDocument:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.node(next(self.events), "", 0).value
                if self.document.value is None:
                    self.document.value = value
                elif value:
                    reason = Message("A second YAML document starts here.")
                    raise self.refusal(event, reason, Message("Keep one in each file."))
        return self.document

    def refusal(self, event: Any, reason: str, fix: str = "") -> Exception:
        return unloadable(reason, self.file, event.start_mark.line + 1, fix)

    def node(self, event: Any, path: str, depth: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                mark: Any = event.start_mark
                raise yaml.MarkedYAMLError(
                    problem=Message("*{anchor} names no anchor", anchor=event.anchor), problem_mark=mark
                )
            node = self.anchors[event.anchor]
        else:
            node = self.fresh(event, path, depth)
            if event.anchor:
                self.anchors[event.anchor] = node
        self.check_depth(event, depth + node.height)
        if node.size > self.limits.argument_bytes:
            reason = Message(
                "With its aliases expanded, the YAML passes the limit of {argument_bytes:,} bytes.",
                argument_bytes=self.limits.argument_bytes,
            )
            raise self.refusal(event, reason)
        return node

    def check_depth(self, event: Any, depth: int) -> None:
        if depth > self.limits.depth:
            raise self.refusal(event, _too_deep(self.limits))

    def fresh(self, event: Any, path: str, depth: int) -> _Node:
        if event.tag and event.tag not in _TAGS:
            reason = Message("The YAML tag {tag} is not supported.", tag=event.tag)
            raise self.refusal(event, reason, Message("Remove it, or add quotes."))
        if isinstance(event, yaml.ScalarEvent):
            return _Node(self.scalar(event, path), len(event.value) + 1)
        self.check_depth(event, depth + 1)
        # Every value below keeps a copy of it, so a long key would multiply.
        prefix = f"{path[:_LONGEST_PATH]}." if path else ""
        build = self.mapping if isinstance(event, yaml.MappingStartEvent) else self.sequence
        return build(prefix, depth + 1)

    def scalar(self, event: Any, path: str) -> Any:
        if "\0" in event.value:
            raise self.refusal(event, Message("A value holds a NUL character."), Message("Remove it."))
        if event.style or event.tag == _STANDARD_TAG + "str":
            return event.value
        if self.is_json and path not in ("version", "metadata.version"):
            number = as_number(event.value)
            return settle(Plain(event.value)) if number is None else number
        if path.endswith(("description", "message", "hint")):
            self.warn_if_cut_short(event.end_mark, path)
        return Plain(event.value)

    def warn_if_cut_short(self, end: Any, path: str) -> None:
        """In `Looks up ticket #123`, YAML takes `#123` for a comment. A comment that is meant begins with a space."""
        if re.match(r" +#[^\s#]", self.text_lines[end.line][end.column :]):
            reason = Message('The value of "{path}" ends at the #, which begins a comment.', path=path)
            self.document.warnings.append(
                Problem("warning", reason, self.file, end.line + 1, fix=Message("Put it in quotes."))
            )

    def sequence(self, prefix: str, depth: int) -> _Node:
        node = _Node([])
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            path = f"{prefix}{len(node.value)}"
            self.document.lines[path] = event.start_mark.line + 1
            item = self.node(event, path, depth)
            node.value.append(item.value)
            node.hold(item)
        return node

    def mapping(self, prefix: str, depth: int) -> _Node:
        node = _Node({})
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.node(event, prefix, depth)
            if isinstance(key.value, dict | list):
                raise yaml.MarkedYAMLError(problem=Message("a key must be text"), problem_mark=event.start_mark)
            name, line = str(key.value), event.start_mark.line + 1
            self.document.lines[prefix + name] = line
            item = self.node(next(self.events), prefix + name, depth)
            node.hold(key)
            node.hold(item)
            if name == "<<" and isinstance(key.value, Plain):
                merged = self.merge(event, item.value) | merged
                continue
            if name in node.value:
                reason = Message('"{name}" is given twice, and the later one is used.', name=name)
                self.document.warnings.append(Problem("warning", reason, self.file, line, fix=Message("Remove one.")))
                self.document.repeated.append((name, line))
            node.value[name] = item.value
        node.value = merged | node.value
        return node

    def merge(self, event: Any, value: Any) -> dict[str, Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self.refusal(event, Message("`<<` merges maps only."))
        return {key: item for source in reversed(sources) for key, item in source.items()}
