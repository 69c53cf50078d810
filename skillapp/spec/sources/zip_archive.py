"""Zip files, read and written in memory: no entry's name ever reaches the file system."""

import io
import re
import stat
import struct
import unicodedata
import zipfile
import zlib
from dataclasses import replace
from typing import BinaryIO
from zipfile import ZipInfo

from pydantic import BaseModel, Field

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.spec.diagnostics import OverLimit, Problem, unloadable
from skillapp.spec.files import Files, file_mode, with_mode
from skillapp.spec.parsing.import_graph import folders_above
from skillapp.spec.sources.tree import (
    Budget,
    Tree,
    is_left_out,
    link_target,
    oversized,
    path_fault,
    virtual_environments,
)
from skillapp.spec.versions import COMMIT

_UTF8_FLAG = 0x800
_UNICODE_PATH_FIELD = 0x7075
_MADE_ON_WINDOWS = (0, 10, 11, 14)


def entry_names(entries: list[ZipInfo]) -> list[str]:
    """Decodes all names together, since one system wrote them and a single short name can fit several encodings."""
    stated = [_stated_name(entry) for entry in entries]
    unstated = [entry for entry, name in zip(entries, stated, strict=True) if name is None]
    from_windows = any(entry.create_system in _MADE_ON_WINDOWS for entry in unstated)
    encoding = _encoding_of(b"/".join(map(_raw_name, unstated)), from_windows)
    names = [name or _raw_name(entry).decode(encoding) for entry, name in zip(entries, stated, strict=True)]
    # Only now: in the Chinese encodings, a backslash may be the second half of a character.
    return [unicodedata.normalize("NFC", name).replace("\\", "/") for name in names]


def _raw_name(entry: ZipInfo) -> bytes:
    return entry.orig_filename.encode("cp437")


def _stated_name(entry: ZipInfo) -> str | None:
    if entry.flag_bits & _UTF8_FLAG:
        return entry.orig_filename
    extra = entry.extra
    while len(extra) >= 4:
        field, size = struct.unpack_from("<HH", extra)
        content, extra = extra[4 : 4 + size], extra[4 + size :]
        if field == _UNICODE_PATH_FIELD and content[1:5] == struct.pack("<I", zlib.crc32(_raw_name(entry))):
            return content[5:].decode(errors="replace")
    return None


def _encoding_of(raw: bytes, from_windows: bool) -> str:
    utf8, simplified = _wide_characters(raw, "utf-8"), _wide_characters(raw, "gb2312")
    # 目录 in GBK is also valid UTF-8, for "Ŀ¼".
    by_accident = from_windows and simplified and utf8 and max(utf8) < "\u0800" and not _are_accented_letters(utf8)
    if utf8 is not None and not by_accident:
        return "utf-8"
    if simplified:
        return "gbk"
    if _are_accented_letters(_wide_characters(raw, "cp437") or ""):
        return "cp437"
    traditional = _wide_characters(raw, "cp950")
    if traditional and all(character.encode("cp950") < b"\xc7" for character in traditional):
        return "cp950"
    return "gb18030" if _wide_characters(raw, "gb18030") else "cp850"


def _wide_characters(raw: bytes, encoding: str) -> str | None:
    try:
        return "".join(character for character in raw.decode(encoding) if not character.isascii())
    except UnicodeDecodeError:
        return None


def _are_accented_letters(characters: str) -> bool:
    return all("À" <= character <= "ÿ" for character in characters)


_ENCRYPTED_FLAG = 0x1
_DIRECTORY_BYTES_PER_FILE = 400
_AGAIN = Message("Make the archive again from the skill's folder.")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError, OverflowError)
_METADATA = ".skill-console.json"


class _Metadata(BaseModel):
    """What a tree has beside its files. It travels in the zip, so that a server reports the same as a local read."""

    problems: tuple[Problem, ...] = ()
    links: dict[str, str] = {}
    only: str = ""
    commit: str = Field(default="", pattern=f"^({COMMIT})?$")
    uncommitted: list[str] = []


def read_zip(file: BinaryIO, limits: Limits, name: str = "") -> Tree:
    """`name` stands for the top folder if the zip has none. Raises `Unloadable`, if it can before unpacking."""
    try:
        reader = _DirectoryLimit(file, limits)
        with zipfile.ZipFile(reader) as archive:
            reader.opening = False
            entries = _checked_entries(archive.infolist(), limits)
            wrapper = _wrapper(list(entries))
            inside = {path.removeprefix(f"{wrapper}/"): entry for path, entry in entries.items()}
            return _with_metadata(replace(_unpack(archive, inside, limits), name=wrapper or name))
    except _DAMAGE as error:
        raise unloadable(
            Message("This is not a zip file, or it is damaged ({error}).", error=error), fix=_AGAIN
        ) from None


def write_zip(files: Files) -> bytes:
    """The same files always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(files):
            entry = zipfile.ZipInfo(path)
            entry.create_system = 3
            entry.external_attr = (stat.S_IFREG | file_mode(files[path])) << 16
            archive.writestr(entry, files[path], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def pack_tree(tree: Tree) -> bytes:
    """A zip that `read_zip` turns into the same tree."""
    metadata = _Metadata(
        problems=tree.problems,
        links=dict(tree.links),
        only=tree.only,
        commit=tree.commit,
        uncommitted=sorted(tree.uncommitted),
    )
    files = {**tree.files, _METADATA: metadata.model_dump_json().encode()}
    return write_zip({f"{tree.name or 'skills'}/{path}": content for path, content in files.items()})


def _with_metadata(tree: Tree) -> Tree:
    files = dict(tree.files)
    metadata = _Metadata.model_validate_json(files.pop(_METADATA, b"{}"))
    taken = {*files, *(folder for path in files for folder in folders_above(path))} if metadata.links else set()
    links = {
        link: target
        for link, target in metadata.links.items()
        if not path_fault(link) and link not in taken and not any(map(files.__contains__, folders_above(link)))
    }
    problems, uncommitted = tree.problems + metadata.problems, frozenset(metadata.uncommitted)
    return Tree(files, tree.name, problems, links | dict(tree.links), metadata.only, metadata.commit, uncommitted)


class _DirectoryLimit:
    """Refuses to read an oversized directory, since ZipFile builds an object for every entry as it opens."""

    def __init__(self, file: BinaryIO, limits: Limits) -> None:
        self._file, self._most_files, self.opening = file, limits.archive_files, True
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if self.opening and size > max(self._most_files, 1000) * _DIRECTORY_BYTES_PER_FILE:
            raise OverLimit(Message("The archive lists too many files: the limit is {most:,}.", most=self._most_files))
        return self._file.read(size)


def _checked_entries(listed: list[zipfile.ZipInfo], limits: Limits) -> dict[str, zipfile.ZipInfo]:
    entries: dict[str, zipfile.ZipInfo] = {}
    budget = Budget(limits)
    names = entry_names(listed)
    paths = ["/".join(part for part in name.split("/") if part not in ("", ".")) for name in names]
    files = [path for name, path in zip(names, paths, strict=True) if not name.endswith("/")]
    environments = virtual_environments(files) - {_wrapper([path for path in files if not is_left_out(path)])}
    for name, path, entry in zip(names, paths, listed, strict=True):
        if name.startswith("/") or re.match("[A-Za-z]:", name) or ".." in path.split("/"):
            raise unloadable(Message("The entry {name!r} points outside the archive.", name=name[:200]), fix=_AGAIN)
        if name.endswith("/") or not path or is_left_out(path, environments):
            continue
        budget.spend(path, entry.file_size)
        if reason := _entry_refusal(path, entry, repeated=path in entries):
            raise unloadable(reason, fix=_AGAIN)
        entries[path] = entry
    if both := {folder for path in entries for folder in folders_above(path)} & entries.keys():
        raise unloadable(Message("The entry {both!r} is both a file and a folder.", both=min(both)), fix=_AGAIN)
    return entries


def _entry_refusal(path: str, entry: zipfile.ZipInfo, *, repeated: bool) -> str:
    name, fault = path[:200], path_fault(path)
    if fault == "unsafe":
        return Message("The entry {name!r} has a name that is not safe as a path.", name=name)
    if fault == "long":
        return Message("The entry {name!r} has too long a name.", name=name)
    if entry.flag_bits & _ENCRYPTED_FLAG:
        return Message("The entry {name!r} needs a password.", name=name)
    # The other methods cannot be stopped at the size that the entry claims.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return Message("The entry {name!r} is packed by another method than the usual one, Deflate.", name=name)
    return Message("The entry {name!r} is there twice.", name=name) if repeated else ""


def _wrapper(paths: list[str]) -> str:
    tops = {path.partition("/")[0] if "/" in path else "" for path in paths}
    return tops.pop() if len(tops) == 1 else ""


def _unpack(archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], limits: Limits) -> Tree:
    files, links, problems = {}, {}, []
    for path, entry in entries.items():
        if entry.file_size > limits.skill_bytes:
            problems.append(oversized(path, entry.file_size, limits))
            continue
        with archive.open(entry) as packed:
            content = packed.read(entry.file_size + 1)
        if not stat.S_ISLNK(entry.external_attr >> 16):
            files[path] = with_mode(content, entry.external_attr >> 16)
            continue
        links[path] = content[:1024].decode(errors="replace")
        if link_target(path, links[path]) is None:
            raise unloadable(
                Message("This link points outside the archive."), path, fix=Message("Put a copy in its place.")
            )
    return Tree(files, problems=tuple(problems), links=links)
