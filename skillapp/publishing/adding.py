"""One way in: works out what a file or an address is, previews it, and imports what was ticked."""

import io
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from skillapp.access.actor import Actor, Right
from skillapp.config.limits import Limits
from skillapp.config.message import Message, joined
from skillapp.errors import Conflict, Refusal
from skillapp.kinds.http.openapi.source import OpenApiSource
from skillapp.kinds.mcp.source import McpSource, is_server_name
from skillapp.models.imports import Import
from skillapp.models.sources import Source as StoredSource
from skillapp.publishing.imports import (
    begin_import,
    kept_file,
    no_longer_kept,
    publish_files,
    receive_upload,
    refusing_unloadable,
    run_in_background,
    source_again,
)
from skillapp.publishing.publisher import PublishOptions
from skillapp.publishing.report import Progress, Report
from skillapp.publishing.sources.files import Link, Repository, Source, Upload
from skillapp.publishing.sources.importing import OTHER_URL, REPLACES, import_source
from skillapp.publishing.sources.links import Download, Unknown, follow
from skillapp.publishing.sources.mcp_config import ConfigChoices, import_config
from skillapp.publishing.sources.openapi_import import import_document
from skillapp.publishing.sources.registry import type_of
from skillapp.publishing.sources.store import KnownSource, list_sources, team_for_source
from skillapp.spec.sources.formats import Format
from skillapp.spec.sources.zip_archive import pack_tree

_SAYS_NOTHING = re.compile(r"(open)?api(-docs)?|swagger|spec|schema|docs?|mcp|www|localhost|v\d+", re.IGNORECASE)


class Answers(BaseModel):
    """What a person gives beside the source. It is stored, so it holds no secret's value."""

    name: str = ""
    base_url: str = ""
    headers: dict[str, str] = {}
    tags: list[str] = []
    read: list[str] = []
    write: list[str] = []


def add_source(
    source: Source | Link, answers: Answers, options: PublishOptions, *, actor: Actor, earlier: Import | None = None
) -> Import:
    """Returns at once. A refusal on the record names the field of `answers` that is missing, if one is.

    `earlier` is the last attempt at this source. With `options.only`, it is the preview that is now imported.
    """
    _require_no_credential(source, answers)
    record, source = begin_import(source, options, actor, answers=answers.model_dump())
    return run_in_background(record, _Addition(record, source, answers, options, actor, earlier).run)


def add_again(record: Import, options: PublishOptions, answers: Answers | None = None, *, actor: Actor) -> Import:
    if (source := source_again(record)) is None:
        raise no_longer_kept(record)
    answers = answers or Answers.model_validate(record.answers)
    return add_source(source, answers, replace(options, team=record.team or None), actor=actor, earlier=record)


def import_previewed(
    preview: Import, ticked: Collection[str] | None, options: PublishOptions, *, actor: Actor
) -> Import:
    """Imports the ticked skills, or with None all, each only if it is still what the preview showed."""
    if preview.report is None:
        raise Conflict(Message("This preview has not found anything to import."))
    shown = {skill["name"]: skill["digest"] for skill in preview.report["skills"] if skill["status"] != "refused"}
    only = {name: digest for name, digest in shown.items() if ticked is None or name in ticked}
    if not only:
        raise Refusal(Message("Nothing is ticked."), hint=Message("Tick the skills to import."))
    return add_again(preview, replace(options, only=only), actor=actor)


def replacement_warnings(preview: Import) -> list[str]:
    """What the preview said of names that stand for another address."""
    return [each["message"] for each in (preview.report or {}).get("problems", ()) if each["rule"] == REPLACES]


def left_out_before(preview: Import) -> set[str]:
    """The skills that the last import of this source left out."""
    done = Import.objects.filter(source=preview.source, team=preview.team, state=Import.State.DONE, dry_run=False)
    return set(done.order_by("pk").values_list("left_out", flat=True).last() or ())


def _require_no_credential(source: Source | Link, answers: Answers) -> None:
    """The record is there for the team's authors to read."""
    url = source.url if isinstance(source, Link) else ""
    for field, address in (("url", url), ("base_url", answers.base_url)):
        try:
            McpSource(name="any", url=address or "http://host", headers=answers.headers).require_usable()
        except Refusal as refusal:
            raise refusal.at(field) if refusal.fields[0]["field"] == "url" else refusal from None


@dataclass
class _Addition:
    record: Import
    source: Source | Link
    answers: Answers
    options: PublishOptions
    actor: Actor
    earlier: Import | None

    @property
    def preview(self) -> Import | None:
        """The preview that this imports."""
        return None if self.options.only is None else self.earlier

    def run(self, progress: Progress) -> Report:
        progress.stage = "fetching"
        try:
            with refusing_unloadable():
                report = self._add(progress)
        except Refusal as refusal:
            raise refusal.at("name") if refusal.code == OTHER_URL else refusal from None
        if self.preview:
            # What could not be ticked is reported as refused, and not as the person's choice.
            shown, reported = Report.model_validate(self.preview.report).skills, {each.name for each in report.skills}
            refused = {each.name: each for each in shown if each.status == "refused"}
            unticked = [each.name for each in shown if each.name not in (self.options.only or ())]
            report.skills += [each for name, each in refused.items() if name not in reported]
            report.left_out = [name for name in dict.fromkeys(report.left_out + unticked) if name not in refused]
        return report

    def _add(self, progress: Progress) -> Report:
        source = self._fetched()
        if isinstance(source, Unknown):
            return self._add_server(source.status, progress)
        if isinstance(source, Link):
            return self._add_document(progress)
        found = source.document() if isinstance(source, Upload) else None
        if found is None or not isinstance(source, Upload):
            return publish_files(source, self.options, self.actor, progress)
        if found is Format.OPENAPI:
            return self._add_document(progress, source)
        folders = ConfigChoices(read=self.answers.read, write=self.answers.write)
        return import_config(source.file.read_bytes(), folders, **self._settle(Import.Holds.MCP_CONFIG, progress))

    def _fetched(self) -> Source | Link | Unknown:
        """What a preview fetches is kept as a file, so that the import reads the same.

        An OpenAPI document stays a link. Its importer fetches it as each refresh will, and knows which host may get
        the headers.
        """
        found: Source | Link | Download | Unknown = self.source
        if isinstance(link := found, Link):
            if (self.earlier and self.earlier.holds == Import.Holds.OPENAPI) or self._known("openapi", link.url):
                return link
            found = follow(link, self.answers.headers, actor=self.actor, team=self.record.team)
            if isinstance(found, Download) and found.is_openapi:
                return link
        kept = kept_file(self.record)
        if isinstance(found, Download):
            receive_upload(io.BytesIO(found.content), len(found.content), "", found.name).file.replace(kept)
            return Upload(kept, self.record.address, Import.Origin.URL)
        if isinstance(found, Repository):
            self._note(origin=found.origin, source=found.identity, address=found.address)
            if self.options.dry_run:
                tree, commit = found.read(Limits.from_environment())
                kept.write_bytes(pack_tree(tree))
                return Upload(kept, found.address, found.origin, commit)
        return found

    def _add_document(self, progress: Progress, upload: Upload | None = None) -> Report:
        place = {"url": "", "file": upload.name} if upload else {"url": self.record.address}
        self._recall(self._known("openapi", place["url"]))
        choices = self._settle(Import.Holds.OPENAPI, progress)
        given = self.answers.model_dump(include={"base_url", "headers", "tags"})
        terms = OpenApiSource.model_validate({"name": self._name(), **place, **given})
        try:
            return import_document(terms, content=upload.file.read_bytes() if upload else None, **choices)
        except Refusal as refusal:
            lacks_host = refusal.code == "DOCUMENT_NOT_FETCHED" and terms.headers and not terms.base_url
            raise refusal.at("base_url") if lacks_host else refusal from None

    def _add_server(self, status: int, progress: Progress) -> Report:
        """The server is asked for its tools first, so that a wrong address is not taken for one that lacks a name."""
        self._recall(known := self._known("mcp", self.record.address))
        given = {"name": self._name() or "server", "url": self.record.address, "headers": self.answers.headers}
        terms = McpSource.model_validate(known | given | {"tools": []})
        team = team_for_source(terms.name, self.actor, Right.PUBLISH, self.options.team)
        try:
            offer = type_of(terms).read(terms, team)
        except Refusal as refusal:
            said = Message("No git repository, OpenAPI document or MCP server could be read at this address.")
            refusal = Refusal(joined(said, refusal.message), code=refusal.code, hint=refusal.hint)
            raise refusal.at("headers") if status in (401, 403) or self.answers.headers else refusal from None
        choices = self._settle(Import.Holds.MCP_SERVER, progress)
        return import_source(terms, offer=offer, **choices)

    def _known(self, type_name: str, url: str) -> dict[str, Any]:
        """The stored terms of this source, if it was imported before under the same name."""
        wanted, sources = (self._name(), type_name, url), self._sources()
        return next((each.terms for each in sources if (each.name, each.type, each.terms.get("url")) == wanted), {})

    def _sources(self) -> list[KnownSource]:
        return [each for each in list_sources(actor=self.actor) if self.options.team in (None, each.team)]

    def _recall(self, known: dict[str, Any]) -> None:
        """Starts from the stored terms. Once the person has seen those, an answer that is empty was cleared."""
        if not (self.earlier and self.earlier.answers.get("name") == self._name()):
            self.answers = Answers.model_validate(known | self.answers.model_dump(exclude_defaults=True))

    def _settle(self, holds: Import.Holds, progress: Progress) -> dict[str, Any]:
        """Records what the source is, and returns the choices that every importer takes."""
        name = "" if holds == Import.Holds.MCP_CONFIG else self._name()
        self._note(holds=holds, answers=self.answers.model_dump() | {"name": name})
        if self.options.activate or self.options.prune or self.options.strict:
            raise Refusal(
                Message("Activating, pruning and strict lint are choices for files of skills."),
                hint=Message("Import this without them, and manage it on the Sources page."),
            )
        if not name and holds != Import.Holds.MCP_CONFIG:
            raise Refusal(Message("Its tools need a name to go under.")).at("name")
        choices = {name: getattr(self.options, name) for name in ("dry_run", "only", "reason", "team")}
        replaces = bool(self.preview and replacement_warnings(self.preview))
        return choices | {"actor": self.actor, "progress": progress, "replace": replaces}

    def _name(self) -> str:
        """The name that was given, or that this address has already, or a free one from its host or file."""
        if self.answers.name:
            return self.answers.name
        address, known = self.record.address, self._sources()
        if name := next((each.name for each in known if address == each.terms.get("url")), ""):
            return name
        if self.record.origin == Import.Origin.URL:
            words = (urlsplit(address).hostname or "").split(".")[:-1]
            taken = set(StoredSource.objects.values_list("name", flat=True))
        else:
            words, taken = Path(address.removeprefix("upload:")).stem.split("."), set()
        usable = (word for word in words if is_server_name(word) and not _SAYS_NOTHING.fullmatch(word))
        return next((word for word in usable if word not in taken), "")

    def _note(self, **columns: Any) -> None:
        Import.objects.filter(pk=self.record.pk).update(**columns)
