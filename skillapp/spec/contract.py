"""Finds what changed between two versions for those who call them, and which version number that needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from skillapp.config.message import Message, comma_list
from skillapp.spec.approval import rule_changes
from skillapp.spec.model import Effects, SkillSpec
from skillapp.spec.schema.checks import with_subject
from skillapp.spec.schema.compatibility import Narrowing, fingerprint
from skillapp.spec.schema.defaults import repaired_default
from skillapp.spec.schema.formatting import TYPE_WORDS, expected, listed, shown, type_names
from skillapp.spec.schema.shape import Shape, shape_of
from skillapp.spec.schema.validators import renew_allowance

Level = Literal["major", "minor", "patch"]
_LEVELS: tuple[Level, ...] = ("major", "minor", "patch")


@dataclass(frozen=True)
class Change:
    level: Level
    text: str


@dataclass(frozen=True)
class ContractDiff:
    changes: tuple[Change, ...]
    """The most serious change comes first."""

    @property
    def level(self) -> Level:
        return self.changes[0].level if self.changes else "patch"

    @property
    def breaking(self) -> bool:
        return self.level == "major"


def diff_contracts(old: SkillSpec, new: SkillSpec) -> ContractDiff:
    """A change that cannot be shown to be compatible is called breaking. Both specs have passed `check_schemas`."""
    renew_allowance()
    changes = [*_parameters(old, new), *_names(old, new), *_context(old, new), *_result(old, new), *_rest(old, new)]
    return ContractDiff(tuple(sorted(dict.fromkeys(changes), key=lambda change: _LEVELS.index(change.level))))


def _parameters(old: SkillSpec, new: SkillSpec) -> Iterator[Change]:
    before, after = shape_of(old.parameters), shape_of(new.parameters)
    renamed = {alias: name for alias, name in new.aliases.items() if alias in before.properties}
    renamed = {
        alias: name for alias, name in renamed.items() if not (alias in after.properties or name in before.properties)
    }
    breaks = Narrowing(renamed).between(before, after)
    yield from (Change("major", with_subject(what, _subject(path))) for path, what in breaks)
    yield from (
        Change("minor", Message('Parameter "{was}" is now "{now}", and its old name is an alias.', was=was, now=now))
        for was, now in renamed.items()
    )
    broken = {path[0] for path, _ in breaks if path} | set(renamed.values())
    kept = [change for name in after.properties if name not in broken for change in _parameter(name, before, after)]
    yield from kept
    if not (breaks or renamed or any(change.level == "minor" for change in kept)) and Narrowing().between(
        after, before
    ):
        yield Change("minor", Message("The parameters accept combinations that they refused before."))


def _subject(path: tuple[str, ...]) -> str:
    name = ".".join(path).replace(".[]", "[]")
    return Message('Parameter "{name}"', name=name) if path else Message("The set of arguments")


def _parameter(name: str, before: Shape, after: Shape) -> Iterator[Change]:
    old, new = before.properties.get(name), after.properties[name]
    if old is None:
        yield Change("minor", Message('Parameter "{name}" is new, and optional.', name=name))
        return
    if name in before.required and name not in after.required:
        yield Change("minor", Message('Parameter "{name}" is no longer required.', name=name))
    if Narrowing().between(new, old):
        if (wanted := expected(new)) != expected(old):
            reason = Message('Parameter "{name}" accepts more: it is now {wanted}.', name=name, wanted=wanted)
            yield Change("minor", reason)
        else:
            yield Change("minor", Message('Parameter "{name}" accepts more than before.', name=name))
    if _defaults(old) != _defaults(new):
        if new.each("default"):
            yield Change("minor", Message('Parameter "{name}" has a new default.', name=name))
        else:
            yield Change("minor", Message('Parameter "{name}" lost its default.', name=name))
    if any(old.each(keyword) != new.each(keyword) for keyword in ("description", "examples")):
        yield Change("patch", Message('Parameter "{name}" is described differently.', name=name))


def _defaults(shape: Shape) -> list[Any]:
    """A version stored by 1.0.0 holds its defaults unrepaired, and the same text must not count as a change."""
    return [repaired_default(shape, default) for default in shape.each("default")]


def _names(old: SkillSpec, new: SkillSpec) -> Iterator[Change]:
    for alias, name in old.aliases.items():
        if new.aliases.get(alias, alias) not in (name, new.aliases.get(name)):
            yield Change("major", Message('"{alias}" is no longer another name for "{name}".', alias=alias, name=name))
    for alias, name in new.aliases.items():
        if alias not in old.aliases and alias not in old.parameters.get("properties", ()):
            yield Change("minor", Message('"{alias}" is now another name for "{name}".', alias=alias, name=name))


def _context(old: SkillSpec, new: SkillSpec) -> Iterator[Change]:
    for key in new.header_context:
        if key not in old.header_context:
            yield Change("major", Message('A header now needs the caller\'s "{key}".', key=key))
    required = shape_of(new.parameters).required
    for name in new.parameters.get("properties", ()):
        was, now = old.from_context.get(name), new.from_context.get(name)
        if name == "user_id" and not (was or now) and old.takes_caller_user_id != new.takes_caller_user_id:
            was, now = ("user_id", None) if old.takes_caller_user_id else (None, "user_id")
        if was == now or name not in old.parameters.get("properties", ()):
            continue
        if now:
            reason = Message('Parameter "{name}" now comes from the caller\'s "{now}".', name=name, now=now)
            yield Change("major", reason)
        else:
            level: Level = "major" if name in required else "minor"
            reason = Message('Parameter "{name}" no longer comes from the caller\'s "{was}".', name=name, was=was)
            yield Change(level, reason)


def _result(old: SkillSpec, new: SkillSpec) -> Iterator[Change]:
    before, after = shape_of(old.returns or {}), shape_of(new.returns or {})
    changes = list(_result_place(before, after, "", set()))
    yield from changes
    if not changes and fingerprint(before) != fingerprint(after):
        yield Change("minor", Message("The limits on the result changed."))


def _result_place(old: Shape, new: Shape, path: str, seen: set[tuple[Shape, Shape]]) -> Iterator[Change]:
    if (old, new) in seen:
        return
    seen.add((old, new))
    subject = Message('Result field "{path}"', path=path) if path else Message("The result")
    if added := type_names(new.types - old.types):
        before, types = expected(old, 0), comma_list((TYPE_WORDS[name] for name in added), " or ")
        if new.keywords:
            reason = Message(
                "{subject} was {before}, and may now be {types}.", subject=subject, before=before, types=types
            )
            yield Change("major", reason)
        else:
            reason = Message("{subject} was {before}, and may now be anything.", subject=subject, before=before)
            yield Change("major", reason)
    if old.options and (more := [option for option in new.options or () if option not in old.options]):
        yield Change("minor", Message("{subject} may now also be {more}.", subject=subject, more=listed(more)))
    for was, now in _counterparts(old, new, "object"):
        yield from _result_fields(was, now, f"{path}." if path else "", seen)
    for was, now in _counterparts(old, new, "array"):
        yield from _result_place(was.items, now.items, f"{path}[]", seen)


def _counterparts(old: Shape, new: Shape, type_name: str) -> Iterator[tuple[Shape, Shape]]:
    """Each old alternative of a type, with the new one that is most like it."""
    candidates = [leaf for leaf in new.alternatives if type_name in leaf.types]
    for was in (leaf for leaf in old.alternatives if candidates and type_name in leaf.types):
        yield was, max(candidates, key=lambda now: _likeness(was, now))


def _likeness(old: Shape, new: Shape) -> tuple[bool, int, int]:
    shared = old.properties.keys() & new.properties.keys()
    same = sum(fingerprint(old.properties[name]) == fingerprint(new.properties[name]) for name in shared)
    return fingerprint(old) == fingerprint(new), same + len(shared), -len(new.properties)


def _result_fields(old: Shape, new: Shape, prefix: str, seen: set[tuple[Shape, Shape]]) -> Iterator[Change]:
    for name in dict.fromkeys([*old.properties, *old.required]):
        if name not in new.properties and name not in new.required:
            yield Change("major", Message('Result field "{path}" was removed.', path=prefix + name))
            continue
        if name in old.required and name not in new.required:
            yield Change("major", Message('Result field "{path}" may now be absent.', path=prefix + name))
        yield from _result_place(old.child(name), new.child(name), prefix + name, seen)
    for name in (name for name in new.properties if name not in old.properties):
        yield Change("minor", Message('Result field "{path}" is new.', path=prefix + name))


def _rest(old: SkillSpec, new: SkillSpec) -> Iterator[Change]:
    if old.callable != new.callable:
        yield Change("major", Message("It changed from kind {old} to kind {new}.", old=old.kind, new=new.kind))
    elif old.effects != new.effects:
        level: Level = "major" if new.effects is Effects.WRITE else "minor"
        yield Change(level, Message("Its effects changed from {old} to {new}.", old=old.effects, new=new.effects))
    yield from (Change("minor", text) for text in rule_changes(old.approval, new.approval))
    was, now = ({error.code for error in spec.exceptions} for spec in (old, new))
    yield from (Change("minor", Message("Error code {code} is new.", code=shown(code))) for code in sorted(now - was))
    yield from (
        Change("minor", Message("Error code {code} is no longer declared.", code=shown(code)))
        for code in sorted(was - now)
    )
    if old.description != new.description:
        yield Change("patch", Message("The description changed."))
