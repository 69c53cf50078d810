"""A file's name and media type, made safe from whatever a skill or a service gave."""

import mimetypes
import re
import unicodedata
from functools import cache

UNKNOWN = "application/octet-stream"
_LONGEST_NAME = 200
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9!#$&^_.+-]{0,99}/[a-z0-9][a-z0-9!#$&^_.+-]{0,99}")
_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"RIFF....WAVE": "audio/wav",
    rb"ID3[\x02-\x04]": "audio/mpeg",
    rb"%PDF-": "application/pdf",
    rb"PK\x03\x04": "application/zip",
    rb"\x1f\x8b": "application/gzip",
}
_OFFICE = "application/vnd.openxmlformats-officedocument"
_MORE_TYPES = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".gz": "application/gzip",
    ".md": "text/markdown",
    ".ogg": "audio/ogg",
    ".wav": "audio/wav",
    ".webp": "image/webp",
    ".yaml": "application/yaml",
}


def name_and_type(name: str, mime_type: str, start: bytes) -> tuple[str, str]:
    """A type that is missing comes from the name, or else from `start`, the first bytes. It may add an extension."""
    # Control and format characters can break a header, or make "gnp.exe" read as "exe.png".
    shown = "".join(char for char in name if unicodedata.category(char) not in ("Cc", "Cf", "Cs", "Zl", "Zp"))
    name = re.split(r"[/\\]", shown)[-1].strip(" .") or "file"
    name = name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"
    mime_type = mime_type.partition(";")[0].strip().lower()
    if mime_type == UNKNOWN or not _MEDIA_TYPE.fullmatch(mime_type):
        by_name = _types().types_map[True].get(name[name.rfind(".") :].lower())
        mime_type = by_name or type_by_signature(start) or UNKNOWN
    if "." not in name and mime_type != UNKNOWN:
        name += _types().guess_extension(mime_type) or ""
    return name, mime_type


def type_by_signature(start: bytes | bytearray) -> str:
    return next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), "")


@cache
def _types() -> mimetypes.MimeTypes:
    """Python's own table, without the machine's, so that every node gives the same answer."""
    types = mimetypes.MimeTypes()
    for extension, mime_type in _MORE_TYPES.items():
        types.add_type(mime_type, extension)
    return types
