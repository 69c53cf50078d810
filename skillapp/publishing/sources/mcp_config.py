"""Imports the servers of an `mcpServers` file. Each becomes a source of its own, so a bad one costs no other."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from pydantic import BaseModel, ConfigDict, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.policy_store import read_policy
from skillapp.access.secrets import check_secret, read_secrets, store_secret
from skillapp.access.teams import team_for_new
from skillapp.catalog.required_gates import REPLAY
from skillapp.catalog.secret_uses import skills_by_secret
from skillapp.config.message import Message, comma_list
from skillapp.errors import NotFound, Refusal
from skillapp.execution.environments import Environments
from skillapp.kinds.mcp.config_file import Origin, Server, is_disabled, read_entries, read_server, server_name
from skillapp.kinds.mcp.kind import McpKind
from skillapp.kinds.mcp.local.packages import lock_command
from skillapp.kinds.mcp.local.source import LocalSource, require_usable_folders
from skillapp.kinds.mcp.source import McpSource, refusal_at
from skillapp.kinds.mcp.target import Sharing
from skillapp.models.catalog import Skill
from skillapp.publishing.report import Progress, Published
from skillapp.publishing.sources.base import Offer
from skillapp.publishing.sources.import_report import ImportReport, warning
from skillapp.publishing.sources.importing import OTHER_URL, import_source
from skillapp.publishing.sources.local_folders import serve_new_folders
from skillapp.publishing.sources.local_mcp import read_local, stored_lock, worker_options
from skillapp.publishing.sources.mcp_import import read_remote
from skillapp.publishing.sources.registry import source_label, type_of
from skillapp.publishing.sources.store import known_address, known_terms, team_for_source
from skillapp.spec.diagnostics import Problem, Unloadable
from skillapp.spec.model import name_key

_FOLDERS = "Each is `SERVER=FOLDER`, or a folder for every local server. A server given none keeps those that it has."


class ConfigChoices(BaseModel):
    model_config = ConfigDict(extra="forbid")

    servers: list[str] = Field(
        default=[], description="Only these entries, even if disabled. By default, the enabled ones."
    )
    read: list[str] = Field(default=[], description=f"Folders that a server may read. {_FOLDERS}")
    write: list[str] = Field(default=[], description=f"Folders that a server may change. {_FOLDERS}")
    session: Sharing | None = Field(default=None, description="Whether end users share a server's sessions.")


def import_config(
    data: bytes,
    choices: ConfigChoices | None = None,
    *,
    actor: Actor,
    team: str | None = None,
    dry_run: bool = False,
    replace: bool = True,
    reason: str = "",
    origin: Origin | None = None,
    only: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> ImportReport:
    """A dry run needs an operator too, since it installs and starts the servers. It stores no secret."""
    team_for_new(actor, Right.OPERATE, team)
    entries, choices = read_entries(data), choices or ConfigChoices()
    origin, progress = origin or Origin(), progress or Progress()
    work = _ConfigImport(choices, actor, team, dry_run, replace, reason, origin, only, progress)
    chosen = [_key_of(name, entries, "servers") for name in choices.servers]
    keys = [key for key, entry in entries.items() if key in chosen or not (chosen or is_disabled(entry))]
    if not keys:
        hint = Message("Name the ones to import all the same.")
        raise Refusal(Message("Every server in the file is disabled."), code="NO_SKILLS", hint=hint).at("config")
    work.assign_folders({key: entries[key] for key in keys})
    for key, entry in entries.items():
        if key in keys:
            work.take(key, entry)
        elif not chosen:
            work.report.problems.append(warning(Message("{name} is disabled, and is left out.", name=key[:100])))
    return work.report


def _key_of(name: str, entries: Mapping[str, Any], field: str) -> str:
    for key in entries:
        if name in (key, server_name(key)):
            return key
    hint = Message("The choices are: {known}.", known=comma_list(map(server_name, entries)) or "-")
    raise refusal_at(field, Message("{name!r} is not among the servers that this applies to.", name=name[:60]), hint)


@dataclass
class _ConfigImport:
    choices: ConfigChoices
    actor: Actor
    team: str | None
    dry_run: bool
    replace: bool
    reason: str
    origin: Origin
    only: Mapping[str, str] | None
    progress: Progress
    folders: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """An entry's key -> `read` or `write` -> its folders."""
    names: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.report = ImportReport(dry_run=self.dry_run)

    def assign_folders(self, entries: Mapping[str, Any]) -> None:
        local = {key: entry for key, entry in entries.items() if isinstance(entry, dict) and entry.get("command")}
        for access, lines in ("read", self.choices.read), ("write", self.choices.write):
            for line in filter(None, map(str.strip, lines)):
                name, equals, folder = ("", "", line) if line.startswith("/") else line.rpartition("=")
                if not local:
                    raise refusal_at(access, Message("Only a server with a `command` can be given a folder."))
                folder = os.path.normpath(folder)
                require_usable_folders(access, [folder], worker_options())
                for key in [_key_of(name, local, access)] if equals else local:
                    self.folders.setdefault(key, {"read": [], "write": []})[access].append(folder)

    def take(self, key: str, entry: Any) -> None:
        name = server_name(key)
        if self.only is not None and not any(skill.startswith(name) for skill in self.only):
            return
        try:
            if name_key(name) in self.names:
                reason = Message("Another server in the file is also called {name}.", name=name)
                raise Refusal(reason, hint=Message("Rename one of them."))
            self.names.add(name_key(name))
            self._import(key, read_server(key, entry, self.origin))
        except Refusal as refusal:
            way_out = Message("Rename it in the file, or use --replace.") if refusal.code == OTHER_URL else refusal.hint
            self._refuse(name, [Problem("error", refusal.message, fix=way_out)])
        except Unloadable as error:
            self._refuse(name, [Problem("error", problem.reason, fix=problem.fix) for problem in error.problems])
        except OSError as error:
            self._refuse(name, [Problem("error", Message("Its files cannot be read: {error}", error=error))])

    def _refuse(self, name: str, problems: list[Problem]) -> None:
        self.report.skills.append(Published(name, name, "refused", kind=McpKind.name, problems=problems).reported())

    def _import(self, key: str, server: Server) -> None:
        self.progress.stage, self.progress.total = "fetching", 0
        team = team_for_source(server.name, self.actor, Right.OPERATE, self.team)
        terms, offer = self._read_remote(server, team) if server.url else self._read_local(key, server, team)
        if self.only is not None and self.only.keys().isdisjoint(offer.skills):
            return
        is_other = known_address(terms, team) not in ("", type_of(terms).address(terms))
        if self.replace or not is_other:
            self._store_secrets(server, source_label(terms), team, is_other)
        report = import_source(
            terms,
            actor=self.actor,
            team=team,
            offer=offer,
            dry_run=self.dry_run,
            replace=self.replace,
            reason=self.reason,
            only=self.only,
            progress=self.progress,
        )
        if key in self.folders:
            serve_new_folders(report, actor=self.actor)
        for skill in report.skills if self.dry_run else ():
            # The real import stores these secrets first.
            skill.problems = [each for each in skill.problems if not any(s in each.reason for s in server.secrets)]
            if skill.new and skill.status == "published" and server.secrets.keys() >= set(skill.secrets):
                skill.stable |= set(read_policy().required_gates) <= {REPLAY}
        for part in ("skills", "changed", "left_out", "problems"):
            getattr(self.report, part).extend(getattr(report, part))
        if server.unused:
            words = {"name": server.name, "fields": comma_list(server.unused)[:200]}
            self.report.problems.append(warning(Message("The console has no use for {fields} of {name}.", **words)))

    def _read_remote(self, server: Server, team: str) -> tuple[McpSource, Offer]:
        terms = McpSource(name=server.name, url=server.url, headers=server.headers)
        if isinstance(earlier := _earlier(server.name), McpSource) and earlier.url == terms.url:
            terms = earlier.model_copy(update={"headers": terms.headers})
        terms.session = self.choices.session or terms.session
        terms.require_usable()
        return terms, read_remote(terms, team, server.secrets)

    def _read_local(self, key: str, server: Server, team: str) -> tuple[LocalSource, Offer]:
        environments = Environments(settings.CACHE.resolve(), worker_options())
        locked = lock_command(server.command, environments, read_policy().allow_builds)
        self.report.problems += [warning(Message("{name}: {use}", name=server.name, use=note)) for note in locked.notes]
        terms = LocalSource(
            name=server.name, command=locked.command, packages=locked.packages, env=server.env, cwd=server.cwd
        )
        kept: dict[str, Any] = {}
        # What an operator chose for one program is not handed to another.
        if isinstance(earlier := _earlier(server.name), LocalSource) and earlier.address == terms.address:
            kept = earlier.model_dump(include={"read", "write", "session", "tools"})
        kept |= {access: sorted(set(folders)) for access, folders in self.folders.get(key, {}).items()}
        kept |= {"session": self.choices.session} if self.choices.session else {}
        terms = terms.model_copy(update=kept)
        type_of(terms).check(terms)
        type_of(terms).authorize(terms, self.actor, team)
        return terms, read_local(terms, team, stored_lock(terms) or locked.files, server.secrets)

    def _store_secrets(self, server: Server, source: str, team: str, is_other: bool) -> None:
        """An operator may set a server's own secrets, but none that another source or another address receives."""
        stored, users = read_secrets(server.secrets, team), skills_by_secret(team)
        changed = {name: value for name, value in server.secrets.items() if stored.get(name) != value}
        for name, value in changed.items():
            check_secret(name, value)
            skills = Skill.objects.filter(name__in=users.get(name, ()))
            if other := (skills if is_other else skills.exclude(source=source)).first():
                reason = Message("It would change the secret {name}, which {skill} uses.", name=name, skill=other.name)
                raise Refusal(reason, hint=Message("Rename the server in the file, or have an admin set the secret."))
        for name, value in changed.items():
            if not self.dry_run:
                store_secret(name, value, actor=self.actor, team=team)
            if name in stored:
                reason = Message("The secret {name} gets a new value, for the versions in service too.", name=name)
                self.report.problems.append(warning(reason))


def _earlier(name: str) -> object:
    try:
        return known_terms(name)
    except NotFound:
        return None
