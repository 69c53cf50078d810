"""Checks, masks, flags and encodes a large result in one step, so that the event loop only ever passes its bytes on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skillapp.calllog.masking import mask, mask_links
from skillapp.calls.compact import Cut, compact
from skillapp.calls.payloads import encode_json, read_json
from skillapp.errors import Refusal
from skillapp.execution.attempt import Encoded
from skillapp.results.flags import Flag
from skillapp.results.paths import trimmed
from skillapp.results.shortening import cap_payload
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.results import ResultCheck


@dataclass(frozen=True)
class Terms:
    spec: SkillSpec
    credentials: Sequence[str]
    """These are masked in the reply."""
    hidden: Sequence[str]
    """These are masked in the log."""
    flags_of: Callable[[Any], list[Flag]] | None
    compact: bool
    logged_bytes: int
    keeps_sample: bool
    """The skill logs no payloads, so its profile is learned from samples in memory."""


@dataclass
class Examined:
    problems: list[dict[str, Any]]
    """How it breaks `returns`. If it does, nothing else is set."""
    data: Encoded | None = None
    cut: list[Cut] = field(default_factory=list)
    logged: Encoded | None = None
    flags: Sequence[Flag] = ()
    sample: Any = None


def examine(result: Encoded, terms: Terms) -> Examined | None:
    """Returns None if the text is not JSON. It came from a skill's process, so none of it is passed on unread."""
    try:
        data = read_json(result.text)
        text = encode_json(data)
    except (Refusal, ValueError, RecursionError):
        return None
    if problems := ResultCheck(terms.spec).check(data):
        return Examined(problems)
    examined, shown, logged = Examined([]), mask(data, terms.credentials), mask(data, terms.hidden)
    if terms.compact:
        shown, examined.cut = compact(shown, terms.spec.summary_fields)
    examined.data = Encoded((text if shown is data else encode_json(shown)).encode())
    stored = cap_payload(mask_links(text if logged is data else encode_json(logged)), terms.logged_bytes)
    examined.logged = Encoded(stored.encode())
    if terms.flags_of:
        with suppress(Exception):  # a flag is only a hint, and never costs a call its answer
            examined.flags = terms.flags_of(logged)
    if terms.keeps_sample:
        examined.sample = trimmed(logged)
    return examined
