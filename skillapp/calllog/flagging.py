"""What a call needs in order to get its flags."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from skillapp.calllog.record import CallRecord
from skillapp.results.flags import Flag
from skillapp.spec.model import Expectation


class Subject(NamedTuple):
    """Whose results a profile describes."""

    skill: str
    version: str = ""
    """The stable version. It is blank for a skill that has none, such as one that is known only from imports."""
    keeps_values: bool = True


class Flagger(Protocol):
    def flag(
        self,
        record: CallRecord,
        subject: Subject,
        expectations: Sequence[Expectation] = (),
        *,
        checked: dict[str, Any] | None = None,
        keep_values: bool = True,
    ) -> None:
        """Flags a masked record that still has its payloads. It makes no query, and never raises.

        `checked` has the arguments as the skill got them, with repairs and defaults.
        """

    def judge(
        self,
        arguments: Any,
        subject: Subject,
        expectations: Sequence[Expectation] = (),
        *,
        checked: dict[str, Any] | None = None,
        keep_values: bool = True,
    ) -> Callable[[Any], list[Flag]]:
        """The first half of `flag`: a function that flags the call's result, and can be sent to another process."""

    def note(self, record: CallRecord, subject: Subject) -> None:
        """The second half of `flag`: lets the profile learn from the record."""
