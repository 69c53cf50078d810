"""Names the places in a result, such as `items[].price`, and walks them within bounds.

`[]` pools a list's items, `*` pools an object's id-like keys, and "" is the whole result. A key that could be read as
one of these is written in double quotes.
"""

import json
import re
from functools import lru_cache
from itertools import islice
from typing import Any

ITEMS, IDS = "[]", "*"
MOST_VALUES = 400
MOST_ITEMS = 20
MOST_KEYS = 100
_LONGEST_KEY = 48
_LONGEST_PATH = 200
_ID_LIKE = re.compile(r"^\d|\d\D*\d\D*\d|\w@\w|://")
_PLAIN_KEY = re.compile(r'[^.\[\]"*`\s\x00-\x1f\ud800-\udfff]+')
_STEP = re.compile(r'\[\]|"(?:\\.|[^"\\])*"|[^.\[\]"]+')


def is_id_like(key: str) -> bool:
    """Says whether a key is data, such as an order number, a date or an address, and not the name of a field."""
    return len(key) > _LONGEST_KEY or _ID_LIKE.search(key) is not None


def path_to(parent: str, key: str) -> str:
    return _path_to(parent, key[: _LONGEST_KEY + 1])


@lru_cache(maxsize=8192)
def _path_to(parent: str, key: str) -> str:
    step = IDS if is_id_like(key) else key if _PLAIN_KEY.fullmatch(key) else json.dumps(key)
    return f"{parent}.{step}" if parent else step


def steps_of(path: str) -> list[str]:
    return _STEP.findall(path)


def walk(result: Any) -> list[tuple[str, Any]]:
    """Lists a result's values with their paths, the shallowest first. Of a large result it lists only the start."""
    found = [("", result)]
    for path, value in found:
        if type(value) is dict:
            if len(path) < _LONGEST_PATH:
                for key, item in islice(value.items(), MOST_KEYS):
                    found.append((_path_to(path, key[: _LONGEST_KEY + 1]), item))
        elif type(value) is list and len(path) < _LONGEST_PATH:
            below = path + ITEMS
            found += [(below, item) for item in value[:MOST_ITEMS]]
        else:
            continue
        if len(found) >= MOST_VALUES:
            break
    return found


def trimmed(result: Any) -> Any:
    """Returns a copy without the items of lists that `walk` never reaches."""
    if type(result) is list:
        return [trimmed(item) for item in result[:MOST_ITEMS]]
    return {key: trimmed(item) for key, item in result.items()} if type(result) is dict else result


def values_at(result: Any, path: str) -> list[Any]:
    """Returns the values that a result has at a path, or the first few hundred of them."""
    values = [result]
    for step in steps_of(path):
        if step == ITEMS:
            below = (item for value in values if isinstance(value, list) for item in value)
        else:
            fields = (field for value in values if isinstance(value, dict) for field in value.items())
            below = (item for key, item in fields if path_to("", key) == step or key == step)
        values = list(islice(below, MOST_VALUES))
    return values


def covers(pattern: str, path: str) -> bool:
    """Says whether a path is at or below a pattern. In a pattern `*` is any key, and `[]` may be left out."""
    wanted, steps = ([step for step in steps_of(text) if step != ITEMS] for text in (pattern, path))
    if not wanted:
        return path.startswith(pattern)
    return len(wanted) <= len(steps) and all(
        one in (step, IDS) or path_to("", one) == step for one, step in zip(wanted, steps, strict=False)
    )
