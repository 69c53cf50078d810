"""The chat playground's conversations. A turn runs in the background, and its steps are stored as they happen."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from django.db import transaction
from django.db.models import QuerySet
from pydantic import BaseModel

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.encryption import decrypt, encrypt
from skillapp.agent.assistant import Assistant
from skillapp.agent.result import AgentRequest, AgentResult, PausedTurn
from skillapp.agent.trace import tokens_of
from skillapp.calllog.record import Source
from skillapp.calls.request import Caller
from skillapp.config.message import Message, dump_text, load_text
from skillapp.discovery.listing import Asker
from skillapp.discovery.providers.formats import Json
from skillapp.errors import Conflict, NotFound, Refusal, Unavailable
from skillapp.models.agent import ChatEvent, ChatTurn
from skillapp.models.threads import in_thread

logger = logging.getLogger(__name__)


class ChatMessage(BaseModel):
    """A message, and the choices that it was sent with."""

    message: str
    route: Literal["agent", "dispatch"] = "agent"
    user_id: str = ""
    context: Json = {}
    versions: dict[str, str] = {}
    held: PausedTurn | None = None

    def asker(self, actor: Actor, chat: str) -> Asker:
        caller = {"user_id": self.user_id, "session_id": f"chat-{chat}", "context": self.context}
        return Asker(actor, Caller.model_validate(caller))


def turns_of(chat: str, *, actor: Actor) -> QuerySet[ChatTurn]:
    authorize(actor, Right.CALL, ANYWHERE)
    return ChatTurn.objects.filter(owner=actor.id, chat=chat)


def get_turn(chat: str, number: int, *, actor: Actor) -> ChatTurn:
    if (turn := turns_of(chat, actor=actor).filter(pk=number).first()) is None:
        raise NotFound(
            Message("This conversation has expired, or is someone else's."), hint=Message("Start a new one.")
        )
    return turn


def message_of(turn: ChatTurn) -> ChatMessage:
    return ChatMessage.model_validate(decrypt(turn.sealed))


def events_of(turn: ChatTurn, after: int = 0) -> list[Json]:
    events = turn.events.filter(pk__gt=after)
    return [_with_error_text(decrypt(event.sealed), load_text) | {"number": event.pk} for event in events]


@dataclass(frozen=True)
class Chat:
    assistant: Assistant
    actor: Actor
    id: str

    async def say(self, sent: ChatMessage) -> ChatTurn:
        await self.assistant.available_skills(Asker(self.actor), sent.versions)
        turn = await in_thread(self._open, sent)
        await self.assistant.begin(self._serve(turn, sent, None))
        return turn

    async def decide(self, number: int, *, allowed: bool, question: str = "") -> ChatTurn:
        """`question` is the number of the event that asked, since one turn may ask several times."""
        turn = await in_thread(self._claim, number, question)
        await self.assistant.begin(self._serve(turn, message_of(turn), allowed))
        return turn

    def _open(self, sent: ChatMessage) -> ChatTurn:
        with transaction.atomic():
            last = turns_of(self.id, actor=self.actor).last()
            if last and (last.running or last.state == ChatTurn.State.WAITING):
                raise Conflict(
                    Message("The last message is not answered yet."),
                    hint=Message("Wait for it, or answer its question."),
                )
            values = {"sealed": encrypt(sent.model_dump()), **ChatTurn.renewal()}
            return ChatTurn.objects.create(owner=self.actor.id, chat=self.id, **values)

    def _claim(self, number: int, question: str) -> ChatTurn:
        """Claims a waiting turn with a conditional update, so that a second click does not go on with it again."""
        turn = get_turn(self.id, number, actor=self.actor)
        waiting = ChatTurn.objects.filter(pk=turn.pk, state=ChatTurn.State.WAITING, sealed=turn.sealed)
        stale = question not in ("", str(turn.events.values_list("pk", flat=True).last()))
        if stale or not waiting.update(state=ChatTurn.State.RUNNING, **ChatTurn.renewal()):
            raise Conflict(Message("This question was answered already."), hint=Message("Reload the page."))
        turn.refresh_from_db()
        return turn

    async def _serve(self, turn: ChatTurn, sent: ChatMessage, allowed: bool | None) -> None:
        async def watch(event: Json) -> None:
            await in_thread(self._note, turn, event, ChatTurn.State.RUNNING)

        asker = sent.asker(self.actor, self.id)
        request = AgentRequest(
            sent.message,
            asker,
            Source.PLAYGROUND,
            sent.versions,
            watcher=watch,
            confirm_writes=True,
            held=sent.held,
            allowed=allowed,
        )
        ending: Json = {
            "error": Unavailable(Message("The console stopped, or failed. Its log has the details.")).as_error()
        }
        sent.held = None
        try:
            with turn.kept_alive():
                result = await (self.assistant.converse if sent.route == "agent" else self.assistant.dispatch)(request)
            ending, sent.held = _ending(result), result.held
        except Refusal as refusal:
            ending = {"error": refusal.as_error()}
        except Exception:
            logger.exception("A chat turn failed.")
        finally:
            turn.sealed = encrypt(sent.model_dump())
            state = ChatTurn.State.WAITING if sent.held else ChatTurn.State.ENDED
            await in_thread(self._note, turn, {"kind": "ending", **ending}, state)

    def _note(self, turn: ChatTurn, event: Json, state: str) -> None:
        with transaction.atomic():
            if ChatTurn.objects.filter(pk=turn.pk).update(state=state, sealed=turn.sealed, **ChatTurn.renewal()):
                ChatEvent.objects.create(turn=turn, sealed=encrypt(_with_error_text(event, dump_text)))


def _with_error_text(event: Json, convert: Callable[[str], str]) -> Json:
    """Converts the sentences of an ending's error, so that they stay translatable through storage."""
    if error := event.get("error"):
        return event | {"error": error | {part: convert(error[part]) for part in ("message", "hint")}}
    return event


def _ending(result: AgentResult) -> Json:
    return {
        "answer": result.turn.answer,
        "stop": result.stop,
        "skill": result.plan.skill,
        "results": [use.result for use in result.turn.uses() if use.result] if result.stop is None else [],
        "waiting": [use.model_dump() for use in result.turn.uses() if use.result is None],
        "error": result.failure and result.failure.as_error(),
        "dispatch_id": result.id if result.logged and not result.held else "",
        "ms": sum(stage.ms for stage in result.stages),
        "tokens": tokens_of(result.stages),
    }
