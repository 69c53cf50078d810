"""Puts descriptions in the place of an attempt's files, and keeps the files of a call that succeeded."""

import asyncio
from dataclasses import dataclass
from typing import Any, Protocol

from skillapp.calllog.masking import mask
from skillapp.calllog.record import Outcome, Source
from skillapp.calls.call import Call
from skillapp.calls.grace import grace_left
from skillapp.calls.outcomes import Judgement, judge
from skillapp.errors import Unavailable
from skillapp.execution.attempt import Ending, FileSink, Reply, ReturnedFile
from skillapp.execution.file_intake import NOT_STORED
from skillapp.execution.worker.attachments import URL_ONLY
from skillapp.execution.worker.media import replace_texts


@dataclass(frozen=True)
class Owner:
    """The call that files belong to."""

    call_id: str
    skill: str
    actor_id: str
    logged: bool
    """The call logs its payloads."""
    testing: bool
    """A gate or a shadow made the call, and may make thousands."""


class FileStore(FileSink, Protocol):
    def url(self, file: ReturnedFile) -> str: ...

    async def keep(self, files: list[ReturnedFile], owner: Owner) -> None:
        """Makes written files readable until they expire. Raises `Unavailable`."""


async def judge_with_files(reply: Reply, call: Call, store: FileStore) -> Judgement:
    """`returns` is held against the descriptions. The files of a result that breaks it are left to be deleted."""
    files = [file | {"name": mask(file["name"], call.all_credentials())} for file in reply.files]
    described = [_description(file, store) for file in files]
    replacements: dict[str, Any] = {}
    for file, description in zip(files, described, strict=True):
        replacements |= {file["marker"]: description, file["marker"] + URL_ONLY: description["url"]}
    reply.data, reply.extra = replace_texts([reply.data, reply.extra], replacements)
    judgement = judge(reply, call.version, call.skill.fault_codes)
    if judgement.outcome is not Outcome.OK:
        return judgement
    request = call.request
    owner = Owner(call.record.id, call.skill.name, request.actor.id, call.logs_payloads, request.source is Source.TEST)
    try:
        async with asyncio.timeout(grace_left(call)):
            await store.keep(files, owner)
    except (Unavailable, TimeoutError) as error:
        reply.detail = str(error)
        return judge(Reply(Ending.CRASHED, message=NOT_STORED), call.version, call.skill.fault_codes)
    judgement.files = described
    return judgement


def _description(file: ReturnedFile, store: FileStore) -> dict[str, Any]:
    return {"name": file["name"], "mime_type": file["mime_type"], "size": file["size"], "url": store.url(file)}
