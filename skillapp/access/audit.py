"""Runs each change as one transaction, with one revision and one audit entry."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.dispatch import Signal

from skillapp.access.actor import Actor
from skillapp.models.access import AuditEntry
from skillapp.models.console import ConsoleState
from skillapp.models.fields import storable

changed = Signal()
"""Sent after a change is committed, so that it holds at once in the process that made it."""


@dataclass
class Change:
    revision: int
    before: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)
    team: str = ""
    """Set it when the subject is a team or its key, secret, source or channel, so that the team sees the entry."""


@contextmanager
def audited_change(actor: Actor, action: str, subject: str, reason: str = "") -> Iterator[Change]:
    """Changes take turns, in every process, so what is read inside the block is still true when it commits.

    Fill in `before` and `after`. When they are equal nothing changed, and no entry is made.
    """
    with transaction.atomic():
        change = Change(_next_revision())
        yield change
        if change.before != change.after:
            AuditEntry.objects.create(
                actor=actor.name,
                by_key=actor.key_id is not None,
                action=action,
                subject=storable(subject),
                team=change.team,
                before=_differing(change.before, change.after),
                after=_differing(change.after, change.before),
                reason=storable(reason),
            )
        transaction.on_commit(lambda: changed.send(Change), robust=True)


def _next_revision() -> int:
    state, _ = ConsoleState.objects.select_for_update().get_or_create(pk=1)
    state.revision += 1
    state.save(update_fields=["revision"])
    return state.revision


def _differing(side: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in side.items() if key not in other or other[key] != value}
