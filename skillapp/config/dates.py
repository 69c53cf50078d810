"""Dates as messages, so that one which is stored in a sentence is still written in its reader's language."""

from datetime import date

from skillapp.config.message import Message

MONTHS = (
    Message("Jan"), Message("Feb"), Message("Mar"), Message("Apr"), Message("May"), Message("Jun"),
    Message("Jul"), Message("Aug"), Message("Sep"), Message("Oct"), Message("Nov"), Message("Dec"),
)  # fmt: skip


def day_text(day: date, *, year: bool = False) -> str:
    """Returns "Mar 3", or "Mar 3, 2026"."""
    month = MONTHS[day.month - 1]
    if year:
        return Message("{month} {day}, {year}", month=month, day=day.day, year=day.year)
    return Message("{month} {day}", month=month, day=day.day)


def moment_text(moment: date, clock: str = "%H:%M", *, year: bool = False) -> str:
    """Returns "Mar 3, 14:05", or "Mar 3 2026, 14:05". `clock` is a format of `strftime`."""
    parts = {"month": MONTHS[moment.month - 1], "day": moment.day, "time": moment.strftime(clock)}
    if year:
        return Message("{month} {day} {year}, {time}", year=moment.year, **parts)
    return Message("{month} {day}, {time}", **parts)
