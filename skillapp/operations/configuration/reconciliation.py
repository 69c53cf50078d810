"""One pass over a file, in which each section says what differs and which operation would change it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from pydantic import BaseModel

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import OfTeam, allowed, authorize
from skillapp.access.secrets import secret_trouble
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Forbidden, Refusal
from skillapp.operations.configuration.model import Configuration
from skillapp.operations.configuration.reading import refusal_for
from skillapp.operations.configuration.report import (
    ApplyOptions,
    ConfigurationPlan,
    HeldBack,
    Kind,
    PlannedChange,
    difference,
)
from skillapp.publishing.sources.base import Offer
from skillapp.spec.diagnostics import Diagnostics, did_you_mean, has_errors

APPLIED = "Applied from "
"""It begins the reason of each audit entry, which is how a later apply tells its own changes from an operator's."""
NOT_LISTED = Message("The file does not have it. Only --prune removes.")
MANY_CHANGES = 300
"""An apply of this many takes seconds, in which nothing else can write to SQLite."""
_MOST_SUGGESTIONS = 20


class Missing(Refusal):
    """The file needs something that it cannot make: a published skill, a secret's value or a user."""


@dataclass
class Reconciliation:
    configuration: Configuration
    diagnostics: Diagnostics
    actor: Actor
    team: str
    """The only team whose part is touched. It is empty for the whole console."""
    options: ApplyOptions
    runs: bool = False
    """Operations are run. Otherwise the differences are only listed, and nothing is written."""
    only_plans: bool = False
    only_reads: bool = False
    """The actor may apply nothing, and is told of the differences that it may view."""
    offers: dict[tuple[str, str], Offer | Refusal] = field(default_factory=dict)
    """What each source gave before the transaction began, by its name and its team."""

    changes: list[PlannedChange] = field(default_factory=list)
    held: list[HeldBack] = field(default_factory=list)
    unchecked: bool = False
    """Only running the operations will tell whether the listed changes can be made."""
    to_read: dict[tuple[str, str], Callable[[], Offer]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    _forbidden: Refusal | None = None
    _suggestions: int = 0

    @property
    def reason(self) -> str:
        return f"{APPLIED}{self.diagnostics.file}. {self.options.reason}".strip()

    @property
    def by(self) -> dict[str, Any]:
        """The keywords that an operation takes."""
        return {"actor": self.actor, "reason": self.reason}

    def change(self, path: str, what: PlannedChange, operation: Callable[[], object], *, checked: bool = False) -> bool:
        """Returns False if it was refused. A plan does not run one whose every condition the caller has `checked`."""
        self.unchecked |= not checked
        try:
            if self.runs and not (checked and self.only_plans):
                with transaction.atomic():
                    operation()
        except Refusal as refusal:
            self.refuse(path, refusal, what)
            return False
        self.changes.append(what)
        return True

    def remove(self, section: str, what: PlannedChange, operation: Callable[[], object]) -> None:
        if self.options.prune:
            self.change(section, what, operation)
        else:
            self.hold(what, NOT_LISTED)

    def hold(self, what: PlannedChange, reason: str) -> None:
        self.held.append(HeldBack(**dict(what), reason=reason))

    def refuse(self, path: str, refusal: Refusal, what: PlannedChange | None = None) -> None:
        hint = refusal.hint
        if isinstance(refusal, Missing) and what:
            if self.options.skip_missing or (self.only_reads and self._imports):
                self.hold(what, refusal.text)
                return
            hint = joined(hint, Message("To apply the rest first, use --skip-missing."))
        if isinstance(refusal, Forbidden):
            self._forbidden = self._forbidden or refusal
        at = refusal.fields[0]["field"] if refusal.fields else ""
        self.diagnostics.error(f"{path}.{at}" if at else path, refusal.message, hint)

    @property
    def _imports(self) -> bool:
        """A source that has not been read may yet bring what is missing."""
        return any(change.kind == "source" and change.action != "remove" for change in self.changes)

    def may(self, path: str, right: Right, team: str) -> bool:
        try:
            authorize(self.actor, Right.VIEW if self.only_reads else right, OfTeam(team))
        except Forbidden as refusal:
            self.refuse(path, refusal)
            return False
        return True

    def covers(self, path: str, name: str, stated: str | None, present: str | None, *, adopts: bool = False) -> bool:
        """Whether an entry is in the part that is applied. `present` is its team today, or None if it is new.

        With `adopts`, an admin of the console may hand a team what has none, by applying that team's file.
        """
        if not self.team:
            return True
        if adopts and not present and allowed(self.actor, Right.VIEW if self.only_reads else Right.ADMINISTER):
            present = None
        if not self.configuration.team and self.team not in (stated, present):
            self.left_out.append(name)
        elif present not in (None, self.team) or (self.configuration.team and stated not in (None, self.team)):
            message = Message("{name} is not in the part of the team {team}.", name=name, team=self.team)
            self.refuse(path, Forbidden(message, hint=Message("Hand it over first, or take it out of this file.")))
        else:
            return True
        return False

    def operates(self, skill: str) -> bool:
        return allowed(self.actor, Right.OPERATE, skill)

    def owns(self, team: str) -> bool:
        return self.team in ("", team)

    def team_for(self, kind: Kind, name: str, stated: str | None, present: str | None) -> str:
        """Returns the team that a listed thing is to have. Taking it from its team counts as a removal."""
        if stated is not None or self.team:
            return self.team if stated is None else stated
        if present and not self.options.prune:
            reason = Message("The file gives it no team. Only --prune takes it from its team.")
            self.hold(difference(kind, name, {"team": present}, {}), reason)
            return present
        return ""

    def suggestion(self, name: str, known: Iterable[str]) -> str:
        """Each search reads every name, so only the first few mistakes get one."""
        self._suggestions += 1
        return did_you_mean(name, known) if self._suggestions <= _MOST_SUGGESTIONS else ""

    def result(self) -> ConfigurationPlan:
        """Raises a refusal with every error, if there is one."""
        if has_errors(self.diagnostics.problems):
            raise refusal_for(self.diagnostics.problems, self._forbidden)
        warnings = [problem.message for problem in self.diagnostics.problems]
        if self.left_out:
            names = comma_list(self.left_out[:10] + ["…"] * (len(self.left_out) > 10))
            message = Message(
                "Only the part of the team {team} counts, and not these: {names}. If all of the file is that team's,"
                " begin it with `team: {team}`.",
                team=self.team,
                names=names,
            )
            warnings.append(message)
        if self.only_plans and len(self.changes) > MANY_CHANGES:
            message = Message(
                "While {count:,} changes are applied, other changes wait, and on SQLite so do calls."
                " Choose a quiet time, or apply a part at a time.",
                count=len(self.changes),
            )
            warnings.append(message)
        return ConfigurationPlan(changes=self.changes, held=self.held, warnings=warnings)


def written(entry: BaseModel, *without: str) -> dict[str, Any]:
    """An entry as an export writes it, which leaves out the defaults."""
    return entry.model_dump(mode="json", exclude_defaults=True, exclude=set(without))


def with_team(team: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"team": team, **fields} if team else fields


def require_secrets(names: Collection[str], team: str) -> None:
    if trouble := secret_trouble(names, team):
        raise Missing(Message("It needs {what}.", what=trouble.what), hint=trouble.fix)
