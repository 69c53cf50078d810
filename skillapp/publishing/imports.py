"""Publishes a whole source. Each run is recorded, so any process can tell how far it is."""

import dataclasses
import io
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

from django.conf import settings
from django.db import connection
from django.db.models import Max

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.access.teams import teams_allowed
from skillapp.config import paths
from skillapp.config.limits import Limits
from skillapp.config.message import Message, joined
from skillapp.errors import Busy, Conflict, NotFound, Refusal, TooLarge
from skillapp.models.imports import Import
from skillapp.models.threads import give_back_connection, repeating
from skillapp.publishing.publish import new_publisher
from skillapp.publishing.publisher import CHOICES, PublishOptions
from skillapp.publishing.report import Progress, Report
from skillapp.publishing.sources.files import Link, PathSource, Repository, Source, Upload
from skillapp.spec.diagnostics import OverLimit, Unloadable
from skillapp.spec.sources.formats import Format, format_of, hint_for_address, what_to_do
from skillapp.spec.sources.source_parsing import ANONYMOUS_SCHEMES, looks_like_git, parse_git_source
from skillapp.spec.sources.tree import DEFINITIONS, Tree, path_fault
from skillapp.spec.sources.zip_archive import pack_tree

_KEPT_IMPORTS = 100
_UPLOAD_SECONDS = 3600
_MOST_AT_ONCE = 16
# A source is held in memory while it is published.
_running = threading.Semaphore(2)
_admitted = threading.Semaphore(_MOST_AT_ONCE)

Work = Callable[[Progress], Report]
Given = TypeVar("Given", bound=Source | Link)


def publish_source(
    source: Source, options: PublishOptions, *, actor: Actor, progress: Progress | None = None
) -> Report:
    """Raises a `Refusal` when the source as a whole cannot be read, and then nothing is stored."""
    record, source = begin_import(source, options, actor)
    return _run(record, partial(publish_files, source, options, actor), progress or Progress())


def start_import(source: Source, options: PublishOptions, *, actor: Actor) -> Import:
    """Publishes as `publish_source` does, but in a thread, and returns at once."""
    record, source = begin_import(source, options, actor)
    return run_in_background(record, partial(publish_files, source, options, actor))


def run_in_background(record: Import, work: Work) -> Import:
    def run() -> None:
        try:
            with suppress(Refusal):  # it is on the record
                _run(record, work, Progress())
        finally:
            connection.close()

    threading.Thread(target=run, name="import", daemon=True).start()
    return record


def get_import(number: int, *, actor: Actor) -> Import:
    authorize(actor, Right.PUBLISH, ANYWHERE)
    record = Import.objects.filter(pk=number).first()
    if record is None:
        raise NotFound(
            Message("There is no import {number}.", number=number),
            hint=Message("The last {kept_imports} are kept.", kept_imports=_KEPT_IMPORTS),
        )
    authorize(actor, Right.PUBLISH, OfTeam(record.team))
    if record.abandoned:
        stopped = Refusal(
            Message("The console stopped during this import."), hint=Message("Publish again to finish it.")
        )
        record.state, record.error = Import.State.FAILED, stopped.as_error()
    return record


def known_sources(*, actor: Actor) -> list[Import]:
    """The last import of each source, newest first."""
    authorize(actor, Right.PUBLISH, ANYWHERE)
    records = Import.objects.filter(teams_allowed(actor, Right.PUBLISH), pk__in=_last_of_each_source())
    return list(records.defer("report").order_by("-pk"))


def source_again(record: Import) -> Source | Link | None:
    """The copy that a preview kept, or else the source itself. It is None when the server can read neither."""
    if record.origin == Import.Origin.FOLDER:
        return PathSource(Path(record.address)) if Path(record.address).exists() else None
    if _keeps_file(record) and kept_file(record).exists():
        return Upload(kept_file(record), record.address, Import.Origin(record.origin), record.commit)
    if record.origin == Import.Origin.URL:
        return Link(record.address)
    if looks_like_git(record.address) and (git := parse_git_source(record.address)).scheme in ANONYMOUS_SCHEMES:
        return Repository(git)
    return None


def kept_file(record: Import) -> Path:
    return _uploads() / f"{record.pk}.zip"


def _keeps_file(record: Import) -> bool:
    """A preview's file is kept a while, so that nobody sends it again. So is that of an import with a question."""
    return record.dry_run or bool(record.error and record.error["fields"])


def receive_upload(content: IO[bytes], size: int, label: str, name: str = "") -> Upload:
    """Keeps it on disk, since an import outlives its request. The file's `name` tells a skill's one file from a zip."""
    limit = Limits.from_environment().archive_bytes
    if size > limit:
        raise TooLarge(Message("The file has {size:,} bytes, and the limit is {limit:,}.", size=size, limit=limit))
    content = _as_zip(content, name) or content
    discard_old_uploads()
    file = _uploads() / os.urandom(16).hex()
    with file.open("wb") as copy:
        shutil.copyfileobj(content, copy)
    return Upload(file, label)


def discard_old_uploads() -> None:
    for old in _uploads().iterdir():
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > _UPLOAD_SECONDS:
                old.unlink()


def _as_zip(content: IO[bytes], name: str) -> IO[bytes] | None:
    found = format_of(name, content.read(2))
    content.seek(0)
    if found is Format.SCRIPT:
        raise Refusal(what_to_do(found, name).message, code="INVALID_SOURCE").at("file")
    if path_fault(name) or not (found is Format.PYTHON or name.lower() in DEFINITIONS):
        return None
    name = str(Path(name).with_suffix(".py")) if found else name
    return io.BytesIO(pack_tree(Tree({name: content.read()}, only=name if found else "")))


def _uploads() -> Path:
    folder: Path = settings.CACHE / "uploads"
    # A list of MCP servers may hold credentials.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _last_of_each_source() -> Any:
    synced = Import.objects.filter(state=Import.State.DONE, dry_run=False, holds=Import.Holds.FILES)
    return synced.values("source", "team").annotate(last=Max("pk")).values("last")


def begin_import(source: Given, options: PublishOptions, actor: Actor, **columns: Any) -> tuple[Import, Given]:
    """The import takes an upload's file for its own, so that of two requests for one preview only the first runs."""
    columns["team"] = options.require_right(actor).team
    columns |= {name: getattr(options, name) for name in CHOICES}
    record = Import.objects.create(
        source=source.identity, origin=source.origin, address=source.address, started_by=actor.name, **columns
    )
    if isinstance(source, Upload):
        try:
            source = dataclasses.replace(source, file=source.file.replace(kept_file(record)))
        except FileNotFoundError:
            record.delete()
            raise no_longer_kept(record) from None
    old = Import.objects.filter(pk__lte=record.pk - _KEPT_IMPORTS).exclude(pk__in=_last_of_each_source())
    old.delete()
    return record, source


def no_longer_kept(record: Import) -> Conflict:
    return Conflict(
        Message("The server cannot read {address} again.", address=record.address),
        hint=Message("It was imported already, or its copy has expired. Add it as you did before."),
    )


def _run(record: Import, work: Work, progress: Progress) -> Report:
    outcome: dict[str, Any] = {"state": Import.State.FAILED}
    try:
        with _reporting(record, progress), _slot():
            report = work(progress)
        outcome = {"state": Import.State.DONE, "report": report.model_dump(), "counts": report.counts}
        record.dry_run = report.dry_run
        outcome |= {"commit": report.commit, "dry_run": report.dry_run, "left_out": report.left_out}
        return report
    except Refusal as refusal:
        outcome["error"] = record.error = refusal.as_error()
        raise
    except BaseException:
        outcome["error"] = Refusal(
            Message("The import was cut short."), hint=Message("Publish again to finish it.")
        ).as_error()
        raise
    finally:
        if not _keeps_file(record):
            kept_file(record).unlink(missing_ok=True)
        Import.objects.filter(pk=record.pk).update(**outcome, **vars(progress))


@contextmanager
def refusing_unloadable(hint: str = "") -> Iterator[None]:
    try:
        yield
    except Unloadable as error:
        text = joined(*(problem.message for problem in error.problems), separator="\n")
        if isinstance(error, OverLimit):
            raise TooLarge(text) from None
        raise Refusal(text, code="INVALID_SOURCE", hint=hint) from None


def publish_files(source: Source, options: PublishOptions, actor: Actor, progress: Progress) -> Report:
    progress.stage = "fetching"
    with refusing_unloadable(hint_for_address(source.git.url) if isinstance(source, Repository) else ""):
        tree, _ = source.read(Limits.from_environment())
    samples = isinstance(source, PathSource) and source.path.is_relative_to(paths.SAMPLES)
    if options.commit or samples or options.dev:
        tree = dataclasses.replace(tree, commit=options.commit, uncommitted=frozenset())
    options = dataclasses.replace(options, source=source.identity, samples=samples)
    report = new_publisher(options, actor=actor).sync(tree, progress, whole=True)
    return report.model_copy(update={"source": source.address})


@contextmanager
def _slot() -> Iterator[None]:
    if not _admitted.acquire(blocking=False):
        raise Busy(
            Message("{most_at_once} imports are under way.", most_at_once=_MOST_AT_ONCE),
            code="TOO_MANY_IMPORTS",
            retry_after=10,
        )
    try:
        give_back_connection()
        with _running:
            yield
    finally:
        _admitted.release()


def _reporting(record: Import, progress: Progress) -> AbstractContextManager[None]:
    """Progress is saved from a thread of its own, so that a slow step is not taken for a dead process."""

    def save() -> None:
        Import.objects.filter(pk=record.pk).update(**Import.renewal(), **vars(progress))

    return repeating(f"the progress of import {record.pk}", 0.5, save)
