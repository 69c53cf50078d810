"""Where two results differ, field by field."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, Literal

from pydantic import BaseModel, Field

from skillapp.results.file_urls import file_id_in
from skillapp.results.paths import ITEMS, path_to

_ABSENT = object()
_INDEX = re.compile(r"\[(\d*|\*)\]")


class Difference(BaseModel):
    field: str
    """A path such as `items[2].price`. It is empty for the whole result."""
    kind: Literal["changed", "added", "removed"]
    before: Any = None
    after: Any = None
    path: str = Field(default="", exclude=True)
    """The field as flags name it, with list items and id-like keys pooled."""


def differences(before: Any, after: Any, ignore: Iterable[str] = ()) -> Iterator[Difference]:
    """`ignore` holds names (`updated_at`, at any depth) and paths (`items[].price`, `meta.*`)."""
    return _between(before, after, "", "", [_INDEX.sub("", pattern) for pattern in ignore])


def without_indexes(field: str) -> str:
    return _INDEX.sub("[]", field)


def _between(before: Any, after: Any, path: str, pooled: str, ignore: list[str]) -> Iterator[Difference]:
    plain = _INDEX.sub("", path).removeprefix(".")
    if plain and any(fnmatchcase(plain, pattern) or fnmatchcase(plain, f"*.{pattern}") for pattern in ignore):
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            inner = f"{path}.{key}" if path else key
            yield from _between(before.get(key, _ABSENT), after.get(key, _ABSENT), inner, path_to(pooled, key), ignore)
    elif isinstance(before, list) and isinstance(after, list):
        for index in range(max(len(before), len(after))):
            yield from _between(_item(before, index), _item(after, index), f"{path}[{index}]", pooled + ITEMS, ignore)
    elif before is _ABSENT:
        yield Difference(field=path, path=pooled, kind="added", after=after)
    elif after is _ABSENT:
        yield Difference(field=path, path=pooled, kind="removed", before=before)
    elif before != after and file_id_in(before) and file_id_in(after):
        return
    elif before != after or isinstance(before, bool) != isinstance(after, bool):  # in Python, 1 == True
        yield Difference(field=path, path=pooled, kind="changed", before=before, after=after)


def _item(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else _ABSENT
