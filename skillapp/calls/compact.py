"""Shortens a result for a model that asked for `compact`, and says what was left out."""

import re
from collections.abc import Sequence
from typing import Any

from skillapp.execution.worker.media import encoded_media

LIST_ITEMS = 10
TEXT_CHARACTERS = 1_000
_BASE64 = re.compile(r"data:|(?!/api/)[A-Za-z0-9+/\s]{16}")

Cut = dict[str, Any]
Wanted = dict[str, "Wanted"]


def compact(data: Any, summary_fields: Sequence[str] = ()) -> tuple[Any, list[Cut]]:
    """The shortened data, and a note of each cut. `data` itself is not changed.

    A summary field may be a dotted path, and reaches through lists: `members.name`. A result that has none of them
    keeps all its fields, since an empty object would tell the model nothing.
    """
    cuts: dict[tuple[str, str], Cut] = {}
    return _shorten(data, _wanted(summary_fields), "data", cuts), list(cuts.values())


def without_base64(value: Any) -> Any:
    """Empties the MCP media that did not become files: see `SkillSpec.returns_files`. A model cannot read base64."""
    if isinstance(value, list):
        return [_without_media(part) for part in value]
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        return value | {"content": without_base64(value["content"])}
    return _without_media(value)


def _without_media(part: Any) -> Any:
    if not isinstance(part, dict) or (media := encoded_media(part)) is None or not _BASE64.match(media[0]):
        return part
    note = f"[{len(media[0]):,} characters of base64 are left out]"
    return part | ({"resource": part["resource"] | {"blob": note}} if part["type"] == "resource" else {"data": note})


def _wanted(summary_fields: Sequence[str]) -> Wanted:
    wanted: Wanted = {}
    paths = [field.replace("[]", "").split(".") for field in summary_fields]
    for path in paths:
        if not any(path[:length] in paths for length in range(1, len(path))):
            level = wanted
            for name in path:
                level = level.setdefault(name, {})
    return wanted


def _shorten(value: Any, wanted: Wanted, path: str, cuts: dict[tuple[str, str], Cut]) -> Any:
    if isinstance(value, dict):
        if len((encoded_media(value) or ("",))[0]) > TEXT_CHARACTERS:
            value = _without_media(value)
        kept = [name for name in value if name in wanted] or list(value)
        if len(kept) < len(value):
            cut = cuts.setdefault((path, "fields"), {"path": path, "kind": "fields", "dropped": []})
            cut["dropped"] = list(dict.fromkeys([*cut["dropped"], *(name for name in value if name not in wanted)]))
        return {name: _shorten(value[name], wanted.get(name, {}), f"{path}.{name}", cuts) for name in kept}
    if isinstance(value, list):
        _note_length(cuts, path, "items", LIST_ITEMS, len(value))
        return [_shorten(item, wanted, f"{path}[]", cuts) for item in value[:LIST_ITEMS]]
    if isinstance(value, str) and len(value) > TEXT_CHARACTERS:
        _note_length(cuts, path, "characters", TEXT_CHARACTERS, len(value))
        return value[:TEXT_CHARACTERS] + "…"
    return value


def _note_length(cuts: dict[tuple[str, str], Cut], path: str, kind: str, kept: int, total: int) -> None:
    """The items of a list share one note, which gives the longest."""
    if total > kept:
        cut = cuts.setdefault((path, kind), {"path": path, "kind": kind, "kept": kept, "total": total})
        cut["total"] = max(cut["total"], total)
