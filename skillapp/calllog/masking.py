"""Keeps secrets out of the log and out of errors."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from skillapp.calllog.record import CallRecord
from skillapp.calllog.secret_forms import LONG, SHORTEST, Forms, forms_of
from skillapp.spec.model import SkillSpec, name_key

MASK = "[masked]"
LINK_SIGNATURE = "file_signature"
"""The query parameter of a signed link to a file."""
_SIGNED_LINK = re.compile(rf"({LINK_SIGNATURE}(?:=|%3[Dd])\d+-)[0-9a-f]+")
_CUT = "…"
"""Whatever shortens a text before it is masked must put this at the cut."""
_WORD_CHARACTER = re.compile("[A-Za-z0-9]")
_SPACE = re.compile(r"\s+")
_LONGEST_NAME = 32
_CREDENTIAL_NAME = re.compile(
    r"(pass(word|wd|phrase)|secret|authorization|cookie|密码|(api|access|private|secret)[-_ ]?key"
    r"|(access|api|auth|bearer|refresh|session)[-_ ]?token)\Z",
    re.IGNORECASE,
)


def secret_names(spec: SkillSpec) -> set[str]:
    """Every name under which a caller may give a secret parameter or a credential, as keys that ignore case."""
    aliases = (alias for alias, parameter in spec.aliases.items() if parameter in spec.secret_parameters)
    context = (key for parameter, key in spec.from_context.items() if parameter in spec.secret_parameters)
    return {name_key(name) for name in (*spec.secret_parameters, *aliases, *context, *spec.credential_keys)}


def secret_values(given: Any, names: Collection[str]) -> Iterator[str]:
    if isinstance(given, dict):
        for name, value in given.items():
            if name_key(name) in names:
                yield from _texts(value)


def mask(value: Any, secrets: Collection[str]) -> Any:
    """Returns a copy of any JSON value with the secrets masked."""
    found = _found_in(value, secrets) if secrets else None
    return _masked(value, found) if found else value


def mask_links(text: str) -> str:
    """A caller may pass a signed link to a skill, and whoever reads the log must not be able to follow it."""
    return _SIGNED_LINK.sub(rf"\1{MASK}", text) if LINK_SIGNATURE in text else text


def mask_record(record: CallRecord, names: Collection[str], secrets: Collection[str]) -> None:
    given = [_without(record.arguments, names), _without(record.context, names)]
    found = _found_in([given, record.query, record.result, record.repairs, record.attempts, record.error], secrets)
    given = _masked(given, found) if found else given
    record.masked = given != [record.arguments, record.context]
    record.arguments, record.context = given
    if not found:
        return
    record.query, record.result = _masked([record.query, record.result], found)
    record.repairs = [_masked_note(repair, found) for repair in record.repairs]
    record.attempts = [_masked_note(attempt, found) for attempt in record.attempts]
    if record.error:
        fields = [_masked_note(field, found) for field in record.error["fields"]]
        record.error = _masked_note(record.error, found) | {"fields": fields}


def mask_credentials(record: CallRecord) -> None:
    """Masks what is named like a credential, for a skill that has no schema to say which values are secret."""
    secrets, values = [], [record.arguments, record.result]
    for item in values:
        if isinstance(item, list):
            values += item
        elif isinstance(item, dict):
            for name, value in item.items():
                if isinstance(value, dict | list):
                    values.append(value)
                elif _is_credential(name, value):
                    secrets.append(str(value))
    if secrets:
        given = record.arguments if isinstance(record.arguments, dict) else {}
        names = {name_key(name) for name, value in given.items() if _is_credential(name, value)}
        mask_record(record, names, secrets)


@lru_cache(4096)
def _names_credential(name: str) -> bool:
    return name.lower() == "token" or bool(_CREDENTIAL_NAME.search(name))


def _is_credential(name: str, value: Any) -> bool:
    """A short `token` is more often a word or a currency."""
    if not _names_credential(name[-_LONGEST_NAME:]) or type(value) not in (str, int) or value == MASK:
        return False
    return len(str(value)) >= (LONG if name.lower() == "token" else 1)


def drop_payloads(record: CallRecord) -> None:
    """Drops the payloads, but keeps what health counts: codes, and the names of wrong or repaired parameters."""
    record.arguments, record.result, record.context, record.query, record.masked = None, None, {}, "", True
    record.repairs = [_named_only(repair) for repair in record.repairs]
    record.attempts = [attempt | {"message": "", "detail": "", "output": ""} for attempt in record.attempts]
    if record.error:
        fields = [_named_only(field) for field in record.error["fields"]]
        record.error = record.error | {"message": "", "hint": "", "fields": fields}
        record.error.pop("body", None)


def _named_only(note: dict[str, Any]) -> dict[str, Any]:
    return {name: note[name] for name in ("field", "parameter", "kind", "sent") if name in note} | {"message": ""}


def _without(given: Any, names: Collection[str]) -> Any:
    if not isinstance(given, dict):
        return MASK if names else given
    return {name: MASK if name_key(name) in names else value for name, value in given.items()}


def _found_in(value: Any, secrets: Collection[str]) -> Forms | None:
    """The forms that may be in the value. One search of all its text spares the usual call any more work."""
    text, whole, tokens = "\0".join(_every_text(value)), set[str](), set[str]()
    cut = _CUT in text
    for forms in map(forms_of, secrets):
        clues = {clue for clue in forms.clues if clue in text}
        if clues:
            whole.update(form for form in forms.whole if form[:LONG] in clues)
            tokens.update(token for token in forms.tokens if token[:LONG] in clues or token[-LONG:] in clues)
        if cut:
            tokens.update(token for token in forms.tokens if token[:SHORTEST] in text or token[-SHORTEST:] in text)
    return Forms(frozenset(whole), frozenset(tokens), frozenset()) if whole or tokens else None


def _every_text(value: Any) -> list[str]:
    texts, values = [], [value]
    for item in values:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, dict):
            values += item
            values += item.values()
        elif isinstance(item, list):
            values += item
        elif type(item) is int:
            texts.append(str(item))
    return texts


def _masked_note(note: dict[str, Any], forms: Forms) -> dict[str, Any]:
    """The console's own words stay, even when a password happens to spell one."""
    return {name: value if name in ("outcome", "kind") else _masked(value, forms) for name, value in note.items()}


def _masked(value: Any, forms: Forms) -> Any:
    if isinstance(value, str):
        return _masked_text(value, forms)
    if isinstance(value, dict):
        return {_masked(key, forms): _masked(item, forms) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, forms) for item in value]
    return MASK if type(value) is int and str(value) in forms.tokens else value


def _masked_text(text: str, forms: Forms) -> str:
    spans = [span for form in forms.whole for span in _places(form, text)]
    for token in forms.tokens:
        if token[:SHORTEST] in text:
            spans += _starts(token, text)
        if token[-SHORTEST:] in text:
            spans += [(len(text) - end, len(text) - start) for start, end in _starts(token[::-1], text[::-1])]
    pieces, shown_from = [], 0
    for start, end in sorted(spans):
        if start >= shown_from:
            pieces += [text[shown_from:start], MASK]
        shown_from = max(shown_from, end)
    return "".join([*pieces, text[shown_from:]]) if spans else text


def _places(form: str, text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find(form, end)) >= 0:
        end = start + len(form)
        yield start, end


def _starts(token: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the token stands whole, where a cut follows its start, and where a long start of it ends a word.

    A start that goes on differently is another token of the same make, such as a JWT with the same header. One
    that goes on alike after white space was wrapped.
    """
    yield from _places(token, text)
    for length in range(SHORTEST, min(LONG, len(token)) if _CUT in text else 0):
        yield from ((start, end - 1) for start, end in _places(token[:length] + _CUT, text))
    end = 0
    while len(token) > LONG and (start := text.find(token[:LONG], end)) >= 0:
        end, matched = start + LONG, LONG
        while matched < len(token):
            if text.startswith(token[matched], end):
                end, matched = end + 1, matched + 1
            elif (gap := _SPACE.match(text, end)) and text.startswith(token[matched : matched + SHORTEST], gap.end()):
                yield start, end
                end = gap.end()
            else:
                break
        if not _WORD_CHARACTER.match(text, end):
            yield start, end


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
