"""The small files through which the processes of `serve --workers` count together."""

import hashlib
import os
from pathlib import Path

from skillapp.config.message import Message
from skillapp.errors import Unavailable


def open_shared(folder: Path, name: str) -> int:
    """Returns a descriptor for the caller to close. A skill's or a key's name is never part of a path."""
    path = f"{folder}/{hashlib.blake2s(name.encode(errors='replace'), digest_size=12).hexdigest()}"
    try:
        try:
            return os.open(path, os.O_RDWR)
        except FileNotFoundError:
            folder.mkdir(exist_ok=True)
            return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise cannot_count(error) from None


def cannot_count(error: OSError) -> Unavailable:
    return Unavailable(
        Message("The call cannot be counted: {strerror}.", strerror=error.strerror),
        hint=Message("It did not run. Try again shortly."),
    )
