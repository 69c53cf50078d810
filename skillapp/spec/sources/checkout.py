"""Which commit a folder on disk holds, and which of its skills are exactly as they were committed."""

import hashlib
import os
import posixpath
import subprocess
import unicodedata
from dataclasses import replace
from pathlib import Path

from skillapp.spec.files import Found, with_mode
from skillapp.spec.sources.git import LINK, SUBMODULE, user_environment
from skillapp.spec.sources.tree import Tree, is_left_out, virtual_environments

_SECONDS = 30


def with_commit(tree: Tree) -> Tree:
    """Compares the bytes that were read with the commit's. `git status` would run filters, and miss ignored files."""
    if tree.folder is None or not (commit := _git(tree.folder, "rev-parse", "--verify", "HEAD^{commit}").strip()):
        return tree
    listing = unicodedata.normalize("NFC", _git(tree.folder, "ls-tree", "-r", "-z", commit))
    lines = (line.partition("\t") for line in listing.split("\0") if line)
    committed = {path: about.split() for about, _, path in lines}
    if committed.keys().isdisjoint(tree.files):
        return tree
    environments = virtual_environments(committed)
    expected = {path for path, about in committed.items() if about[0] != SUBMODULE}
    paths = {*tree.files, *tree.links, *(path for path in expected if not is_left_out(path, environments))}
    differing = (path for path in paths if path not in expected or not _is_as_committed(tree, path, *committed[path]))
    return replace(tree, commit=commit, uncommitted=frozenset(differing))


def uncommitted_file(tree: Tree, found: Found) -> str:
    """Returns a file of this skill that differs from the tree's commit, or "" if none does."""
    own = {posixpath.join(found.root, path): content for path, content in found.files.items()}
    # A file such as a list of packages from a folder above has another path in the skill than in the tree.
    borrowed = {content for path, content in own.items() if tree.files.get(path) != content}
    folder = "" if found.path == "." else f"{found.path}/"
    differing = (p for p in tree.uncommitted if p in own or p.startswith(folder) or tree.files.get(p) in borrowed)
    return min(differing, default="")


def _is_as_committed(tree: Tree, path: str, mode: str, _type: str, blob: str) -> bool:
    content = tree.files.get(path) if mode != LINK else tree.links[path].encode() if path in tree.links else None
    if content is None or (mode != LINK and type(with_mode(content, int(mode, 8))) is not type(content)):
        return False
    stored = b"blob %d\0%b" % (len(content), content)
    return hashlib.new("sha1" if len(blob) == 40 else "sha256", stored, usedforsecurity=False).hexdigest() == blob


def _git(folder: Path, *arguments: str) -> str:
    """Returns "" when git is missing, or the folder is in no repository that git will read."""
    environment = user_environment() | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    try:
        done = subprocess.run(
            ["git", "-C", os.fspath(folder), *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")
