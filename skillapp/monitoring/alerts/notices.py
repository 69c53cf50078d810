"""The content of a notice, before a channel gives it a format."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from skillapp.config.message import Message, joined, translated
from skillapp.monitoring.escaping import escape_mentions
from skillapp.spec.schema.formatting import shortened

SENDER = "Skill Console"
WHO_WAS_HIT = Message("Who was hit")
# At four bytes a character, the longest notice is under the 20 KB that Feishu and DingTalk take.
_LONGEST_TITLE, _LONGEST_LINE, _MOST_LINES = 130, 500, 8


class NoticeType(StrEnum):
    FIRING = "alert.firing"
    ENDED = "alert.ended"
    REVIEW = "review.weekly"
    TEST = "channel.test"


@dataclass(frozen=True)
class Notice:
    """Its title and lines may be messages. Its properties give them in the active language."""

    event: str
    title: str
    lines: list[str]
    url: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    """A webhook gets these fields."""
    files: dict[str, str] = field(default_factory=dict)
    """An email attaches these HTML files, by name."""
    affected_url: str = ""

    @property
    def heading(self) -> str:
        """It names the sender, so that a robot that is guarded by a keyword can be given one."""
        return f"[{SENDER}] {shortened(escape_mentions(translated(self.title)), _LONGEST_TITLE)}"

    @property
    def paragraphs(self) -> list[str]:
        return [shortened(escape_mentions(translated(line)), _LONGEST_LINE) for line in self.lines[:_MOST_LINES]]

    @property
    def links(self) -> list[str]:
        """They stand apart from the lines, in which an address is made harmless."""
        affected = self.affected_url and translated(joined(WHO_WAS_HIT, self.affected_url, separator=": "))
        return list(filter(None, [self.url, affected]))

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.heading, *self.paragraphs, *self.links]))


class Undelivered(Exception):
    def __init__(self, reason: str, *, final: bool = False, retry_after: int = 0) -> None:
        """`final` means that trying again cannot help until somebody changes something."""
        super().__init__(reason)
        self.reason = reason
        self.final = final
        self.retry_after = retry_after
