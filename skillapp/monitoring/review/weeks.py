"""A week of the console's calendar, and what it is compared with."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from django.urls import reverse
from django.utils import timezone

from skillapp.calllog.periods import Period
from skillapp.calllog.timestamps import read_timestamp
from skillapp.config.dates import day_text
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.errors import Refusal

_ISO_WEEK = re.compile(r"(\d{4})-?w(\d\d?)")
_EARLIEST = date(2000, 1, 3)
_SEVEN_DAYS = timedelta(days=7)


@dataclass(frozen=True)
class Week:
    monday: date
    period: Period
    before: Period
    """The week before. While this one is under way, only the same part of it, so that counts compare."""
    under_way: bool

    @classmethod
    def of(cls, day: date) -> "Week":
        monday, now = day - timedelta(days=day.weekday()), timezone.now()
        whole, before = Period.week_of(monday), Period.week_of(monday - _SEVEN_DAYS)
        if whole.end <= now.timestamp():
            return cls(monday, whole, before, under_way=False)
        a_week_ago = (timezone.localtime(now) - _SEVEN_DAYS).timestamp()
        so_far = Period.around(whole.start, now.timestamp() + 1)
        return cls(monday, so_far, Period.around(before.start, a_week_ago + 1), under_way=True)

    @classmethod
    def last(cls) -> "Week":
        return cls.of(timezone.localdate() - _SEVEN_DAYS)

    @property
    def name(self) -> str:
        return self.monday.strftime("%G-W%V")

    @property
    def label(self) -> str:
        sunday = self.monday + timedelta(days=6)
        if sunday.year != self.monday.year:
            days = {"monday": day_text(self.monday, year=True), "sunday": day_text(sunday, year=True)}
            return Message("{monday} – {sunday}", **days)
        return Message(
            "{monday} – {sunday}, {year}", monday=day_text(self.monday), sunday=day_text(sunday), year=sunday.year
        )

    @property
    def path(self) -> str:
        return f"{reverse('review')}?week={self.name}"

    @property
    def previous(self) -> "Week":
        return Week.of(self.monday - _SEVEN_DAYS)

    @property
    def next(self) -> "Week | None":
        return None if self.under_way else Week.of(self.monday + _SEVEN_DAYS)


def read_week(text: str) -> Week:
    """Reads `last`, `this`, an ISO week, or any day of the week."""
    word, today = text.strip().lower(), timezone.localdate()
    if word in ("", "last"):
        return Week.last()
    try:
        day = today if word == "this" else _read_day(text.strip())
    except (ValueError, OverflowError):
        raise _not_a_week(Message("{text!r} is not a week.", text=text[:60])) from None
    if day < _EARLIEST:
        raise _not_a_week(Message("{text!r} is before the year 2000.", text=text[:60]))
    if day - timedelta(days=day.weekday()) > today:
        raise _not_a_week(Message("The week of {day} has not begun.", day=day))
    return Week.of(day)


def _read_day(text: str) -> date:
    if iso := _ISO_WEEK.fullmatch(text.lower()):
        return date.fromisocalendar(int(iso[1]), int(iso[2]), 1)
    return timezone.localdate(read_timestamp(text, timezone.get_default_timezone()))


def _not_a_week(message: str) -> Refusal:
    hint = Message("Write last, this, a week like 2026-W51, or any day in it, like 2026-12-16.")
    return Refusal(message, hint=hint, fields=[{"field": "week", "message": message}])


def due_week() -> Week:
    """The latest week whose hour has come, on the Monday after it. A server that was down then catches up."""
    return Week.of((timezone.localtime() - timedelta(days=7, hours=read_settings().review_hour)).date())
