"""Words what has changed at a source, for its alert."""

from collections.abc import Iterator, Sequence

from skillapp.config.message import Message, comma_list, joined
from skillapp.models.catalog import Version
from skillapp.publishing.waiting import Review, Waiting
from skillapp.spec.schema.formatting import shortened

_MOST_NAMES, _MOST_LINES, _WIDTH, _CONTEXT = 5, 6, 300, 40


def describe_drift(name: str, waiting: Sequence[Version], gone: Sequence[str]) -> str:
    """A sentence, and under it the first lines of the diff. The latest change comes first."""
    latest = sorted(waiting, key=lambda version: -version.pk)
    summary = joined(
        Message(
            "{name} has changed, and {count:,} version waits for an operator: {skills}.",
            "{name} has changed, and {count:,} versions wait for an operator: {skills}.",
            name=name,
            count=len(waiting),
            skills=_some([version.skill.name for version in latest]),
        )
        if waiting
        else "",
        Message("{name} no longer offers the tools behind {skills}.", name=name, skills=_some(gone)) if gone else "",
    )
    lines = [line for version in latest[:_MOST_LINES] for line in _diff(version)][:_MOST_LINES]
    return Message("{summary}\n{diff}", summary=summary, diff="\n".join(lines)) if lines else summary


def drift_lines(text: str) -> list[str]:
    """Takes that text apart again. The sentence stays a message."""
    if isinstance(text, Message) and "diff" in text.parameters:
        return [text.parameters["summary"], *text.parameters["diff"].splitlines()]
    return [text] if isinstance(text, Message) else text.splitlines()


def _some(names: Sequence[str]) -> str:
    return comma_list([*names[:_MOST_NAMES], *["…"] * (len(names) > _MOST_NAMES)])


def _same_start(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _diff(version: Version) -> Iterator[str]:
    name = version.skill.name
    if version.skill.stable is None:
        yield f"{name}: + {shortened(' '.join(version.spec.description.split()), _WIDTH)}"
        return
    for change in Review(name, [Waiting(version)], 0).files:
        for hunk in () if change.file.is_lock else change.file.hunks:
            lines = [line for line in hunk if line.sign != " "]
            # A long line is shown from where it differs, or a sentence added at its end would be cut off.
            same = _same_start(lines[0].text, lines[1].text) if len(lines) > 1 else 0
            for line in lines:
                start = max(0, same - _CONTEXT) if len(line.text) > _WIDTH else 0
                yield f"{name}: {line.sign} {'…' * bool(start)}{shortened(line.text[start:].strip(), _WIDTH)}"
