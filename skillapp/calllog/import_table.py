"""The cells of a CSV file as a call's fields, with what an export or a spreadsheet did to them undone."""

import re
from collections.abc import Callable
from typing import Any

from skillapp.calllog.export import read_cell
from skillapp.calllog.import_fields import FIELDS, FieldMap
from skillapp.calllog.import_lines import BadLine
from skillapp.config.message import Message

_ROUNDED = re.compile(r"\d[.,]\d{1,9}E\+\d\d")
_GROUP_GAP = re.compile(r"(?<=\d)[ '’\xa0\u202f](?=\d{3})")
_NUMBER_WITH_MARK = {
    ".": re.compile(r"\s*([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?[a-zA-Z\s]*"),
    ",": re.compile(r"\s*([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?[a-zA-Z\s]*"),
}


class Table:
    """`sample` is the first rows. `read_json` gives the value of a cell that may hold JSON."""

    def __init__(
        self,
        columns: list[str],
        names: FieldMap,
        sample: list[list[str]],
        delimiter: str,
        read_json: Callable[[str], Any],
    ) -> None:
        self._columns, self._read_json = columns, read_json
        self._json = {source.partition(".")[0] for source in names.sources.values() if "." in source}
        self._json |= {names.source_of(field) for field in ("params", "result", "error", "shortened")}
        self._exact = {names.source_of(field) for field in FIELDS if field.endswith(("id", "timestamp"))}
        self._latency = names.source_of("latency_ms")
        latencies = (dict(zip(columns, row, strict=False)).get(self._latency, "") for row in sample)
        shown = {marks[0] for marks in map(_possible_marks, latencies) if len(marks) == 1}
        self._mark = shown.pop() if len(shown) == 1 else ""
        # Spreadsheets separate cells with semicolons where the decimal mark is a comma.
        self._trusts_points = delimiter != ";"

    def cells_of(self, row: list[str]) -> dict[str, str]:
        if any(map(str.strip, row[len(self._columns) :])):
            raise BadLine(
                Message(
                    "It has {cells} cells, and the header has {columns}. Put quotes around text that has a delimiter.",
                    cells=len(row),
                    columns=len(self._columns),
                )
            )
        cells = zip(self._columns, row, strict=False)
        return {name: cell for name, cell in cells if name and cell.strip()}

    def fields_of(self, cells: dict[str, str]) -> dict[str, Any]:
        return {name: self._value(name, cell) for name, cell in cells.items()}

    def _number(self, cell: str) -> str:
        """Respells a number with a decimal point and no grouping."""
        marks = _possible_marks(cell)
        if len(marks) == 2 and re.search(r"[.,]", cell):
            marks = self._mark or ("." if self._trusts_points and "." in cell else "")
            if not marks:
                raise BadLine(
                    Message(
                        "latency_ms {cell} could have a decimal mark or a thousands separator. "
                        "Format that column with no separator and two decimals.",
                        cell=cell,
                    )
                )
        if not marks:
            return cell
        digits = _GROUP_GAP.sub("", cell)
        return digits.replace(",", "") if marks[0] == "." else digits.replace(".", "").replace(",", ".")

    def _value(self, name: str, cell: str) -> Any:
        if name in self._exact and _ROUNDED.fullmatch(cell):
            raise BadLine(
                Message("{name} {cell} was rounded by a spreadsheet. Format that column as text.", name=name, cell=cell)
            )
        if (text := read_cell(cell)) != cell:
            return text
        if name == self._latency:
            return self._number(cell)
        return self._read_json(cell) if name in self._json else cell


def _possible_marks(cell: str) -> str:
    digits = _GROUP_GAP.sub("", cell)
    return "".join(mark for mark, number in _NUMBER_WITH_MARK.items() if number.fullmatch(digits))
