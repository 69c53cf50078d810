"""The review as a file."""

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _

from skillapp.calllog.export import csv_rows
from skillapp.config.languages import Language
from skillapp.config.message import Message, comma_list, joined, punctuation, translated
from skillapp.errors import Refusal
from skillapp.health.formatting import count, latency, percent
from skillapp.health.links import public_url
from skillapp.monitoring.escaping import escape_mentions
from skillapp.monitoring.review.review import Finding, Review
from skillapp.monitoring.review.sections import Cell, Column, Compared, Link, Section, Unit, Value, value_of

_FORMATTERS = {Unit.COUNT: count, Unit.RATE: percent, Unit.MS: latency}
_MARKDOWN = re.compile(r"[\\`*\[\]|~#&$]|(?<![^\W_])_|_(?![^\W_])")


class Format(StrEnum):
    HTML = "html"
    MARKDOWN = "md"
    CSV = "csv"
    JSON = "json"

    @property
    def media_type(self) -> str:
        kinds = {"html": "text/html", "md": "text/markdown", "csv": "text/csv", "json": "application/json"}
        return f"{kinds[self]}; charset=utf-8"


@dataclass(frozen=True)
class FormattedCell:
    column: Column
    cell: Cell

    @property
    def text(self) -> str:
        return self._format(value_of(self.cell))

    @property
    def before(self) -> str:
        before = self.cell.before if isinstance(self.cell, Compared) else None
        return "" if before is None else _("was %(figure)s") % {"figure": self._format(before)}

    @property
    def path(self) -> str:
        return self.cell.path if isinstance(self.cell, Link | Compared) else ""

    @property
    def url(self) -> str:
        return public_url(self.path)

    def _format(self, value: Value) -> str:
        if value is None:
            return _("no data")
        return translated(value if isinstance(value, str) else _FORMATTERS.get(self.column.unit, str)(value))


def shown_rows(section: Section, most: int | None = None) -> list[list[FormattedCell]]:
    return [list(map(FormattedCell, section.columns, row)) for row in section.rows[:most]]


def with_aside(text: str, aside: str) -> str:
    return translated(Message("{text} ({aside})", text=text, aside=aside)) if aside else text


def file_name(review: Review, format: Format) -> str:
    return f"{'-'.join(['weekly-review', *(review.scope.teams or ()), review.week.name])}.{format}"


def written_in(language: Language, format: Format) -> AbstractContextManager[None]:
    """A review that is made and written inside this is in that language."""
    if format is Format.JSON and language is not Language.ENGLISH:
        raise Refusal(
            Message("JSON is for programs, and is always in English."),
            hint=Message("Leave the language out, or ask for another format."),
        )
    return translation.override(language)


def write_review(review: Review, format: Format, section: str = "") -> bytes:
    """`section` narrows a CSV file to one table."""
    if section and format is not Format.CSV:
        raise Refusal(
            Message("Only CSV can be narrowed to one section."), hint=Message("Leave the section out, or ask for CSV.")
        )
    match format:
        case Format.CSV:
            return _as_csv(review, section)
        case Format.JSON:
            text = json.dumps(as_data(review), indent=2, ensure_ascii=False) + "\n"
        case Format.MARKDOWN:
            text = "\n".join(_markdown(review))
        case Format.HTML:
            text = as_html(review)
    return text.encode(errors="backslashreplace")


def as_data(review: Review) -> dict[str, Any]:
    week = review.week
    return {
        "week": week.name,
        "from": week.period.starts_at.isoformat(),
        "to": week.period.ends_at.isoformat(),
        "under_way": week.under_way,
        "teams": review.scope.teams and list(review.scope.teams),
        "summary": review.total.sentence,
        "total": review.total.records()[0],
        "findings": list(map(_finding_record, review.findings)),
        "sections": [
            {"key": each.key, "title": str(each.title), "sentence": str(each.sentence), "rows": each.records()}
            for each in review.sections
        ],
    }


def as_html(review: Review) -> str:
    context = {
        "review": review,
        "url": public_url(review.path),
        "total": shown_rows(review.total)[0],
        "findings": [(each, public_url(each.advice.path), _example_url(each)) for each in review.findings],
        "sections": [(each, shown_rows(each), each.link and public_url(each.link.path)) for each in review.sections],
    }
    return render_to_string("review/file.html", context)


def _example_url(finding: Finding) -> str:
    call = finding.advice.example
    return public_url(reverse("call", args=[call.id])) if call else ""


def _finding_record(finding: Finding) -> dict[str, Value]:
    topic, advice, acknowledged = finding.topic, finding.advice, finding.acknowledgement
    return {
        "id": topic.id,
        "skill": topic.skill,
        "kind": topic.kind.value,
        "subject": topic.subject,
        "calls": finding.calls,
        "evidence": advice.evidence,
        "next_step": advice.next_step,
        "owner": finding.owner,
        "role": advice.role.value,
        "path": advice.path,
        "acknowledged_by": acknowledged.by if acknowledged else None,
        "note": acknowledged.note if acknowledged else None,
        "cause": advice.cause,
        "example_call": advice.example.id if advice.example else None,
    }


def _as_csv(review: Review, only: str) -> bytes:
    """One table, so that any reader takes it: a row names its section, and leaves other sections' columns empty."""
    tables = {"total": review.total.records(), "findings": list(map(_finding_record, review.findings))}
    tables |= {section.key: section.records() for section in review.sections}
    if only and only not in tables:
        raise Refusal(
            Message("This review has no section {only!r}.", only=only[:60]),
            hint=Message("Choose from {sections}.", sections=comma_list(tables)),
        )
    start: dict[str, Value] = {"week": review.week.name}
    rows = [start | {"section": key} | row for key in ([only] if only else tables) for row in tables[key]]
    header = list(dict.fromkeys(["week", "section", *(key for row in rows for key in row)]))
    return "\ufeff".encode() + csv_rows([header, *([_in_language(row.get(key)) for key in header] for row in rows)])


def _in_language(value: Value) -> Value:
    return translated(value) if isinstance(value, str) else value


def _markdown(review: Review) -> Iterator[str]:
    yield from (f"# {_escaped(review.title)}", "", review.total.sentence, "")
    yield from _markdown_table(review.total)
    if review.findings:
        yield from (f"## {_('Findings')}", "")
        yield from (f"{rank}. {_markdown_finding(finding)}" for rank, finding in enumerate(review.findings, 1))
        yield ""
    for section in review.sections:
        yield from (f"## {_escaped(section.title)}", "", _escaped(section.sentence), "")
        yield from _markdown_table(section)
        if section.link and (url := public_url(section.link.path)):
            yield from (_linked(str(section.link.value), url), "")


def _markdown_finding(finding: Finding) -> str:
    words = finding.text
    if acknowledged := finding.acknowledgement:
        words = joined(words, _("Acknowledged by %(name)s.") % {"name": acknowledged.by}, acknowledged.note)
    example = " " + _linked(_("One such call"), url) if (url := _example_url(finding)) else ""
    skill = _linked(finding.topic.skill, public_url(finding.advice.path))
    return f"**{skill}**{punctuation(': ')}{_escaped(words)}{example}"


def _markdown_table(section: Section) -> Iterator[str]:
    if not section.rows:
        return
    heads = [_escaped(column.title) for column in section.columns]
    rules = ["---" if column.unit is Unit.TEXT else "---:" for column in section.columns]
    rows = ([_markdown_cell(cell) for cell in row] for row in shown_rows(section))
    yield from (f"| {' | '.join(cells)} |" for cells in (heads, rules, *rows))
    yield ""


def _markdown_cell(cell: FormattedCell) -> str:
    return with_aside(_linked(cell.text, cell.url), _escaped(cell.before))


def _linked(text: str, url: str) -> str:
    return f"[{_escaped(text)}](<{url}>)" if url else _escaped(text)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", escape_mentions(translated(text)).strip())
