"""Version numbers. A number keeps its author's text, and compares as the semantic version that it stands for."""

import re
from typing import Literal

MAX_LENGTH = 64
COMMIT = "[0-9a-f]{7,64}"
SHORT_DIGEST = 12
"""How much of a digest or a commit is shown."""
_DIGEST = re.compile("(?:sha256:)?([0-9a-f]{6,64})")
_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
# Wider than semver's own grammar: people write `1.10`, `v2` and `2026.01.15`.
_NUMBER = re.compile(rf"[vV]?([0-9]+(?:\.[0-9]+){{0,2}})(?:-({_LABELS}))?(?:\+({_LABELS}))?")

VersionState = Literal["stable", "canary", "waiting", "declined", "aborted", "rolled_back", "replaced"]

_Labels = tuple[tuple[int, int, str], ...]
SortKey = tuple[int, int, int, bool, _Labels, _Labels]


def is_version(text: str) -> bool:
    return len(text) <= MAX_LENGTH and _NUMBER.fullmatch(text) is not None


def digest_prefix(text: str) -> str:
    """Returns the start of a digest as digests are stored, or "" if the text cannot be one."""
    match = _DIGEST.fullmatch(text.lower())
    return match[1] if match else ""


def sort_key(number: str) -> SortKey:
    """Equal keys are the same number. Build labels count, so that `1.0.0+dev.2` follows `1.0.0+dev.1`."""
    match = _NUMBER.fullmatch(number)
    if not match:
        raise ValueError(f"{number!r} is not a version number.")
    core, prerelease, build = match.groups()
    major, minor, patch = [*map(int, core.split(".")), 0, 0][:3]
    return major, minor, patch, prerelease is None, _labels(prerelease), _labels(build)


def bump(number: str, part: Literal["major", "minor", "patch"]) -> str:
    major, minor, patch, *_ = sort_key(number)
    if part == "major":
        return f"{major + 1}.0.0"
    return f"{major}.{minor + 1}.0" if part == "minor" else f"{major}.{minor}.{patch + 1}"


def _labels(text: str | None) -> _Labels:
    labels = text.split(".") if text else []
    return tuple((0, int(label), "") if label.isdecimal() else (1, 0, label) for label in labels)
