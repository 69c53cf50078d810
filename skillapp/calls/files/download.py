"""A file as an HTTP response. A skill chose its bytes, so a browser must never run them as the console's own."""

from itertools import chain, islice

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from skillapp.calllog.streaming import streamed
from skillapp.calls.files.store import chunks_of
from skillapp.execution.worker.file_names import UNKNOWN
from skillapp.models.files import StoredFile

INERT_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_RUNS_IF_LINKED = ("javascript", "ecmascript", "jscript", "livescript", "text/css", "wasm", "multipart/")


def download(request: HttpRequest, file: StoredFile) -> StreamingHttpResponse:
    chunks = chunks_of(file)
    # Read before any header is sent, so that a changed secret key gives an error and not a broken download.
    first = list(islice(chunks, 1))
    # A page's policy trusts scripts and styles from the console's address, even those sent as downloads.
    media_type = UNKNOWN if any(word in file.mime_type for word in _RUNS_IF_LINKED) else file.mime_type
    response = streamed(request, chain(first, chunks) if request.method != "HEAD" else iter(()), media_type)
    response["Content-Length"] = file.size
    response["Content-Disposition"] = str(content_disposition_header(file.mime_type not in INERT_IMAGES, file.name))
    response["Content-Security-Policy"] = "sandbox; default-src 'none'; style-src 'unsafe-inline'"
    response["X-Content-Type-Options"] = "nosniff"
    response["Cache-Control"] = "private, no-store"
    return response
