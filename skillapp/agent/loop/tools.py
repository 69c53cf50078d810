"""The tools of one turn of the agent loop: skills, and two of the console's own to read and to find more."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from skillapp.agent.available_skills import MOST_OFFERED, AvailableSkills
from skillapp.agent.dispatch.selection import free_name, function_tool
from skillapp.calls.request import Answer, envelope_of
from skillapp.catalog.snapshot import skill_not_found
from skillapp.config.limits import KIB
from skillapp.discovery.context.manifest import in_full, one_line
from skillapp.discovery.providers.formats import Json, OpenAIChat
from skillapp.errors import NotFound, Refusal, TooLarge
from skillapp.models.threads import in_thread
from skillapp.spec.model import SkillSpec

LARGEST_FILE = 256 * KIB
_FOUND = 5
_FILES_LISTED = 200
_NAME = re.compile(r"[A-Za-z0-9_-]+")


@dataclass
class Toolbox:
    available: AvailableSkills
    offered: list[str]
    instructions: Sequence[SkillSpec]
    reader: str = field(init=False)
    finder: str = field(init=False)

    def __post_init__(self) -> None:
        self.reader = free_name("read_skill", self.available.listing.versions)
        self.finder = free_name("find_skills", self.available.listing.versions)
        self._offer([])

    def tools(self) -> list[Json]:
        specs = [self.available.callable[name].spec for name in self.offered]
        tools = OpenAIChat().tools(specs, has_user_id=bool(self.available.asker.caller.user_id))
        hidden = len(self.offered) + len(self.instructions) < len(self.available.listing.versions)
        if len(self.available.callable) < len(self.available.listing.versions):
            name = {"type": "string", "description": "The skill's name."}
            file = {"type": "string", "description": "One of its files. Leave it out for the instructions."}
            about = "Loads the instructions of a skill that is to be read, or one of its files."
            tools.append(function_tool(self.reader, about, {"name": name, "file": file}, ["name"]))
        if hidden:
            query = {"type": "string", "description": "What the skill should do."}
            about = "Searches for skills that are not among your tools. Those that it finds can then be used."
            tools.append(function_tool(self.finder, about, {"query": query}, ["query"]))
        return tools

    def is_own(self, name: str) -> bool:
        return name in (self.reader, self.finder)

    async def use(self, name: str, arguments: Json) -> Json:
        """Runs a built-in tool, and returns an envelope as a skill would."""
        try:
            if name == self.finder:
                data = await self._find(_text(arguments, "query", required=True))
            else:
                data = await self._read(_text(arguments, "name", required=True), _text(arguments, "file"))
        except Refusal as refusal:
            return Answer.turned_away(name, refusal).envelope
        return envelope_of(data, None, name, None, "ok", None, 0)

    def _offer(self, names: Sequence[str]) -> None:
        """Offers the named skills too, along with the skills that they require."""
        known = self.available.callable
        wanted = [name for name in [*self.offered, *names] if name in known]
        first = [other for name in wanted for other in known[name].spec.requires if other in known]
        self.offered = list(dict.fromkeys([*wanted, *first]))[-MOST_OFFERED:]

    async def _find(self, query: str) -> Json:
        found = await self.available.discovery.in_search_thread(self.available.search, query, _FOUND)
        self._offer([match.name for match in found])
        return {"skills": [one_line(match.spec).removeprefix("- ") for match in found]}

    async def _read(self, name: str, file: str) -> Json:
        versions = self.available.listing.versions
        if name not in versions:
            raise skill_not_found(name, versions)
        spec = versions[name].spec
        # The files of a callable skill are its code, which an agent's key may not read.
        files = {} if spec.callable else await in_thread(versions[name].code.read_files)
        others = sorted(path for path in files if path != spec.definition)[:_FILES_LISTED]
        if not file:
            text = in_full(spec, has_user_id=bool(self.available.asker.caller.user_id))
            self._offer(
                [word for word in dict.fromkeys(_NAME.findall(text)) if word in self.available.callable][:_FOUND]
            )
            return {"instructions": text, "files": others}
        path = posixpath.normpath(file)
        if path not in files:
            hint = f"Its files are {', '.join(others)}." if others else "It has no files to read."
            raise NotFound(f"{name} has no file {file[:200]!r}.", code="FILE_NOT_FOUND", hint=hint)
        return {"file": path, "text": _as_text(files[path], path)}


def _text(arguments: Json, name: str, *, required: bool = False) -> str:
    value = arguments.get(name) or ""
    if not isinstance(value, str) or (required and not value.strip()):
        raise Refusal(f'"{name}" must be text.', code="INVALID_ARGUMENTS", hint="Correct it, and call again.")
    return value.strip()


def _as_text(content: bytes, path: str) -> str:
    if len(content) > LARGEST_FILE:
        raise TooLarge(f"{path} takes {len(content):,} bytes. A model is given at most {LARGEST_FILE:,}.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not text in UTF-8.", code="NOT_TEXT") from None
