"""Figures as plain text, the same on a page, in a report and in a notice."""

from skillapp.config.message import Message


def percent(rate: float) -> str:
    """Formats a rate from 0 to 1. One failure in a million is shown as neither 0% nor 100%."""
    if 0 < rate < 0.001:
        return "<0.1%"
    if 0.999 < rate < 1:
        return ">99.9%"
    return f"{rate * 100:,.1f}".removesuffix(".0") + "%"


def latency(ms: float) -> str:
    if ms < 999.5:
        return Message("{number}\u00a0ms", number=f"{ms:.1f}" if ms < 9.95 else f"{ms:.0f}")
    if ms < 99_950:
        return Message("{number}\u00a0s", number=f"{ms / 1000:.3g}")
    return Message("{number}\u00a0min", number=f"{ms / 60_000:,.1f}")


def count(number: float) -> str:
    return f"{number:,.0f}"
