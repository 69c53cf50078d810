"""A returned file's address is new on every call, so it says nothing about whether two results agree."""

import re
from typing import Any

FILES_PATH = "/api/v1/files/"
_FILE_URL = re.compile(rf"(?:https?://\S{{1,300}})?{FILES_PATH}([0-9a-f]{{32}})")


def file_id_in(value: Any) -> str:
    """Returns the id if the value has the form of a file's address, and otherwise "". Any skill can write that form."""
    found = _FILE_URL.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else ""


def file_ids_in(result: Any) -> list[str]:
    values = [result]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
    return list(dict.fromkeys(filter(None, map(file_id_in, values))))


def without_file_urls(result: Any) -> Any:
    if isinstance(result, dict):
        return {key: without_file_urls(value) for key, value in result.items() if not file_id_in(value)}
    if isinstance(result, list):
        return [without_file_urls(value) for value in result if not file_id_in(value)]
    return result
