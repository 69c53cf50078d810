"""The secrets that a team has in memory, and why those that are needed cannot be had."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from skillapp.config.message import Message, comma_list, joined


@dataclass(frozen=True)
class TeamSecrets:
    """A team's own secrets over the shared ones."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    stored: frozenset[str] = frozenset()
    """The names of them all, with those that cannot be decrypted."""


@dataclass(frozen=True)
class UnavailableSecrets:
    what: str
    """The secrets and their state, as they stand in a sentence after "It needs"."""
    fix: str

    @classmethod
    def of(cls, missing: Sequence[str], stored: Collection[str]) -> "UnavailableSecrets":
        """A missing secret that is among the `stored` ones was encrypted under another secret key."""
        whats, fixes = [], []
        if unset := [name for name in missing if name not in stored]:
            whats.append(Message("secrets that are not set: {names}", names=comma_list(unset)))
            fixes.append(Message("An admin sets them on the Secrets page."))
        if unreadable := [name for name in missing if name in stored]:
            whats.append(Message("secrets that cannot be decrypted: {names}", names=comma_list(unreadable)))
            fixes.append(
                Message(
                    "Secrets that were stored under another secret key, as in a restored backup, need that key."
                    " An admin sets SKILL_CONSOLE_SECRET_KEY to it, or sets each secret again."
                )
            )
        what = Message("{unset}; and {unreadable}", unset=whats[0], unreadable=whats[1]) if whats[1:] else whats[0]
        return cls(what, joined(*fixes))
