"""Finds the message behind a sentence of which only the English is left.

The call log, workers and libraries hand over plain text, which is what programs and models get. A page matches it
against the known templates, and translates what it recognizes.
"""

import ast
import re
from collections.abc import Iterable
from string import Formatter
from typing import Any

from skillapp.config.message import Message, joined

_LONGEST_TEXT, _MOST_SENTENCES, _MOST_PARTS, _DEEPEST = 4000, 30, 1000, 12
_SENTENCES_IN_A_TEMPLATE = 4
_DISTINCTIVE_LETTERS = 16
_JSON = re.compile(r"""["'\[{^].*|-?[\d.,]+|true|false|null""", re.DOTALL)
_NAME = re.compile(r"\S+( \d\S*)?")
"""A name, which its version may follow."""
_SENTENCE_END = re.compile(r"(?<=[.?!]) ")
_SUBJECT = re.compile(r'("[^"]{1,100}"|\S{1,100}) (.+)', re.DOTALL)


class _Template:
    def __init__(self, forms: tuple[str, ...], text: str) -> None:
        self.forms, self.literals = forms, [""]
        self.fields: list[tuple[str, str | None, str | None]] = []
        for literal, name, spec, conversion in Formatter().parse(text):
            self.literals[-1] += literal
            if name is not None:
                self.fields.append((name, spec, conversion))
                self.literals.append("")
        self.longest = max(self.literals, key=len)
        self.letters = sum(character.isalpha() for literal in self.literals for character in literal)

    @property
    def is_usable(self) -> bool:
        """Placeholders with only a space between them would match any text."""
        named = all(name.isidentifier() for name, *_ in self.fields)
        return named and bool(self.letters or (self.longest and all(map(str.strip, self.literals[1:-1]))))

    def is_plausible(self, unexplained: list[str]) -> bool:
        """A short template, such as "{label} needs {what}.", fits other people's sentences too.

        The shorter it is, the less of its placeholders' text may be neither a message nor a JSON value.
        """
        if self.letters >= _DISTINCTIVE_LETTERS or not unexplained:
            return True
        partly_explained = self.letters > 3 and len(unexplained) < len(self.fields)
        evidence = [self.letters >= 10, partly_explained, all(map(_NAME.fullmatch, unexplained))]
        return sum(evidence) >= 2

    def values_in(self, text: str) -> list[str] | None:
        """Returns what stands for each placeholder. It never backtracks, so hostile text costs no more than any."""
        first, *rest = self.literals
        if not rest:
            return [] if text == first else None
        if not (text.startswith(first) and text.endswith(rest[-1])):
            return None
        values, left = [], text[len(first) : len(text) - len(rest[-1])]
        for literal in rest[:-1]:
            value, found, left = left.partition(literal) if literal else ("", "", "")
            if not found:
                return None
            values.append(value)
        return [*values, left]


class Templates:
    """Each item is a message's `forms`: its template, or its singular and its plural."""

    def __init__(self, known: Iterable[tuple[str, ...]]) -> None:
        templates = []
        for forms in known:
            try:
                templates += [_Template(forms, text) for text in forms]
            except ValueError:  # a page's text, whose braces are no placeholders
                continue
        usable = [each for each in templates if each.is_usable]
        self._exact: dict[str, tuple[str, ...]] = {
            each.literals[0]: each.forms for each in usable if not each.fields and len(each.forms) == 1
        }
        self._with_fields = sorted((each for each in usable if each.fields), key=lambda each: -each.letters)

    def recognize(self, text: str) -> str:
        """Returns a string equal to the text, which is a `Message` as far as its sentences are known."""
        if isinstance(text, Message) or len(text) > _LONGEST_TEXT:
            return text
        lines = text.split("\n")
        if len(lines) > _MOST_SENTENCES:
            return text
        search = _Search(self._exact, [each for each in self._with_fields if each.longest in text])
        found = joined(*map(search.sentences, lines), separator="\n")
        return found if found == text else text


class _Search:
    """The search in one text. Each part of it is read once, and only so many parts are."""

    def __init__(self, exact: dict[str, tuple[str, ...]], with_fields: list[_Template]) -> None:
        self._exact, self._with_fields = exact, with_fields
        self._read: dict[tuple[str, int, bool], tuple[int, str]] = {}
        self._depth = 0

    def sentences(self, text: str) -> str:
        """A template may span sentences. Returns the reading that explains the most letters."""
        sentences = _SENTENCE_END.split(text)
        if len(sentences) > _MOST_SENTENCES:
            return text
        best: list[tuple[int, list[str]]] = [(0, [])]
        for end in range(1, len(sentences) + 1):
            readings = []
            for start in reversed(range(max(0, end - _SENTENCES_IN_A_TEMPLATE), end)):
                letters, message = self._message(" ".join(sentences[start:end]), sentences=end - start)
                readings.append((best[start][0] + letters, [*best[start][1], message]))
            best.append(max(readings, key=lambda reading: reading[0]))
        return joined(*best[-1][1])

    def _message(self, text: str, sentences: int = 1, named: bool = True) -> tuple[int, str]:
        if " " not in text:  # a name or a value, even if a page has a word like it
            return 0, text
        if forms := self._exact.get(text):
            return sum(map(str.isalpha, text)), Message(*forms)
        if (key := (text, sentences, named)) not in self._read:
            if len(self._read) >= _MOST_PARTS or self._depth >= _DEEPEST:
                return 0, text
            self._depth += 1
            self._read[key] = self._with_values(*key)
            self._depth -= 1
        return self._read[key]

    def _with_values(self, text: str, sentences: int, named: bool) -> tuple[int, str]:
        for template in self._with_fields:
            values = template.values_in(text) if template.longest in text else None
            # A placeholder holds no sentence's end: what follows it is read by itself.
            if values is None or any(_SENTENCE_END.search(value) and value not in self._exact for value in values):
                continue
            if found := self._filled(template, values, text):
                return found
        # A field's name may stand before a sentence, or be the subject of one that starts with its verb.
        if named and sentences == 1 and (parts := _SUBJECT.fullmatch(text)):
            letters, rest = self._message(parts[2], named=False)
            if letters and (
                parts[1].endswith((":", '"')) or (letters >= _DISTINCTIVE_LETTERS and _starts_with_verb(rest))
            ):
                return letters, joined(parts[1], rest)
        return 0, text

    def _filled(self, template: _Template, values: list[str], text: str) -> tuple[int, str] | None:
        letters, parameters, unexplained = template.letters, {}, []
        for (name, spec, conversion), before, value in zip(template.fields, template.literals, values, strict=False):
            inner = 0
            if spec or conversion or (name == "count" and len(template.forms) > 1):
                parameters[name] = _literal(value if conversion else value.replace(",", ""))
            elif before.endswith(('"', "'", "`")) or _is_quoted(value):
                parameters[name] = value
            else:
                inner, parameters[name] = self._message(value)
                if not inner and not _JSON.fullmatch(value):
                    unexplained.append(value)
            letters += inner
        if not letters or not template.is_plausible(unexplained):
            return None
        try:
            message = Message(*template.forms, **parameters)
        except (LookupError, TypeError, ValueError):
            return None
        return (letters, message) if message == text else None


def _starts_with_verb(message: str) -> bool:
    return isinstance(message, Message) and message.forms[0][0].islower()


def _is_quoted(value: str) -> bool:
    return value.startswith('"') and value.endswith('"')


def _literal(text: str) -> Any:
    """Reads a number or a quoted string back."""
    if not re.fullmatch(r"""-?[\d.e+-]{1,30}|(['"])(?:(?!\1)[^\\]|\\[\\'"nrt])*\1""", text):
        return text
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text
