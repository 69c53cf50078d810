"""What can be wrong with a catalog of translations."""

import re
import string
from collections import Counter
from collections.abc import Iterator

import polib

from tests.translations.extraction import Use
from tests.translations.update import CATALOG, by_key, key_of, translation_of, updated

GLOSSARY = CATALOG.parents[1] / "glossary.md"

_PERCENT = re.compile(r"%(?:\(\w+\))?[-#0+]*\d*(?:\.\d+)?[sdrfg%]")
_BRACES = re.compile(r"\{\w*(?:![rs])?(?::[^{}\s]*)?\}")
_KEPT = {
    "HTML tags": re.compile(r"</?[a-zA-Z][^<>]*>"),
    "code": re.compile(r"`[^`]+`|<code[^>]*>.*?</code>|SKILL_CONSOLE_\w+|\$\d|(?<![\w-])--[a-z][a-z-]+", re.ASCII),
}
# Chinese engineers write these in English, so a translation may consist of them alone.
_NAMES = {
    "API",
    "HTTP",
    "ID",
    "JSON",
    "MCP",
    "Python",
    "SKILL.md",
    "Schema",
    "Slack",
    "Trace",
    "URL",
    "UUID",
    "Webhook",
    "p95",
}
_HAN = "[\u4e00-\u9fff]"
_STYLE = {
    "needs a space between Chinese and Latin text or digits": re.compile(
        rf"{_HAN}[A-Za-z0-9]|[A-Za-z]{_HAN}|\d(?!月){_HAN}"
    ),
    "needs full-width punctuation": re.compile(rf"{_HAN}[,.:;?!()]|[,;?!(]{_HAN}"),
}


def forbidden_synonyms(glossary: str) -> list[tuple[re.Pattern[str], str, list[str]]]:
    """Reads the glossary's table as an English term, its translation and the words to avoid."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in glossary.splitlines() if line.startswith("| ")]
    return [
        (re.compile(rf"\b(?:{english.replace(', ', '|')})", re.IGNORECASE), chinese, avoid.split(", "))
        for english, chinese, avoid in rows[1:]
        if avoid
    ]


def placeholders(text: str, function: str) -> object:
    """Returns what a translation must keep: names with their format specs, and the order of those without names."""
    if function == "Message":
        try:
            return {field[1:] for field in string.Formatter().parse(text) if field[1] is not None}
        except ValueError as error:
            return str(error)
    # The caller fills these, with % or with format(), where one stray % or brace would raise.
    found = [each for each in _PERCENT.findall(text) if each != "%%"] + _BRACES.findall(text)
    unnamed = [each for each in found if not re.match(r"%\(|\{\w", each)]
    rest = _BRACES.sub("", _PERCENT.sub("", text))
    return set(found), unnamed, {mark for mark in "%{}" if mark in rest}


def problems(catalog: polib.POFile, uses: list[Use], glossary: str) -> Iterator[str]:
    wanted, synonyms = by_key(uses), forbidden_synonyms(glossary)
    entries = {key_of(entry): entry for entry in catalog if not entry.obsolete}
    for entry in catalog:
        if entry.obsolete or key_of(entry) not in wanted:
            yield f"{entry.msgid!r} is stale: the source no longer has it."
    for key, same in wanted.items():
        entry = entries.get(key, polib.POEntry())
        if len({use.plural for use in same} - {""}) > 1:
            yield f"{same[0].place}: {key[0]!r} has two different plurals."
        for fault in _faults(entry, same, synonyms):
            yield f"{same[0].place}: {key[0]!r} {fault}."
    if entries.keys() == wanted.keys() and _outline(catalog) != _outline(updated(catalog, uses)):
        yield "The catalog is out of order, repeats an entry or has an outdated plural."


def _outline(catalog: polib.POFile) -> list[tuple[object, ...]]:
    return [(key_of(entry), entry.msgid_plural, entry.occurrences) for entry in catalog]


def _faults(entry: polib.POEntry, uses: list[Use], synonyms: list) -> Iterator[str]:
    chinese, english = translation_of(entry), max(use.plural for use in uses) or uses[0].singular
    if not chinese.strip():
        yield "has no translation"
        return
    if entry.fuzzy:
        yield "is fuzzy"
    if any(
        placeholders(chinese, use.function) != placeholders(use.plural or use.singular, use.function) for use in uses
    ):
        yield f"has other placeholders in {chinese!r}"
    for name, pattern in _KEPT.items():
        if Counter(pattern.findall(chinese)) != Counter(pattern.findall(english)):
            yield f"has other {name} in {chinese!r}"
    words = _PERCENT.sub("\0", _KEPT["code"].sub("\0", chinese))
    if not re.search(_HAN, chinese) and set(re.findall(r"[A-Za-z][\w.]*", _BRACES.sub("", words))) - _NAMES:
        yield "is still in English"
    yield from (f"{fault} in {chinese!r}" for fault, pattern in _STYLE.items() if pattern.search(words))
    for term, right, avoid in synonyms:
        if (used := [word for word in avoid if word in chinese]) and term.search(english):
            yield f"has {used[0]} where the glossary has {right}"
