"""A conversation with the model, each step shown as it happens."""

import secrets
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, re_path, reverse
from django.views.decorators.http import require_POST
from django_htmx.http import replace_url

from skillapp.access.actor import Right
from skillapp.agent.chat import Chat, ChatMessage, events_of, get_turn, message_of, turns_of
from skillapp.agent.memory.sessions import recall
from skillapp.discovery.context.manifest import as_json
from skillapp.discovery.listing import Asker
from skillapp.models.agent import ChatTurn
from skillapp.runtime.assistant import assistant_of
from skillapp.runtime.current import current_runtime
from skillapp.web.agent.forms import ChatForm
from skillapp.web.agent.presenters import model_in_use
from skillapp.web.ui.guard import PageRequest, page

_SUGGESTIONS = 4


@page(Right.CALL, anywhere=True)
def chat(request: PageRequest, chat_id: str = "") -> HttpResponse:
    turns = [_shown(turn) for turn in turns_of(chat_id, actor=request.actor)]
    last = turns[-1]["sent"] if turns else ChatMessage(message="")
    chosen = request.GET.get("version") or " ".join(f"{name}@{number}" for name, number in last.versions.items())
    initial = {"route": last.route, "version": chosen, "user_id": last.user_id}
    context = {
        "chat_id": chat_id or secrets.token_hex(8),
        "turns": turns,
        "form": ChatForm(initial=initial | {"context": as_json(last.context) if last.context else ""}).with_versions(
            request.actor
        ),
        "memory": recall(last.asker(request.actor, chat_id)),
        "suggestions": [] if turns else _suggestions(request),
    }
    return render(request, "agent/chat.html", context | model_in_use())


@page(Right.CALL, anywhere=True)
@require_POST
def say(request: PageRequest, chat_id: str) -> HttpResponse:
    turn = current_runtime().wait(_chat(request, chat_id).say(ChatForm(request.POST).sent()))
    return _turn(request, turn)


@page(Right.CALL, anywhere=True)
@require_POST
def decide(request: PageRequest, chat_id: str, number: str) -> HttpResponse:
    allowed = request.POST.get("allow") == "yes"
    deciding = _chat(request, chat_id).decide(int(number), allowed=allowed, question=request.POST.get("question", ""))
    return _turn(request, current_runtime().wait(deciding))


@page(Right.CALL, anywhere=True)
def progress(request: PageRequest, chat_id: str, number: str, after: str) -> HttpResponse:
    """Returns only new events, so that a step which someone has opened stays open."""
    shown = _shown(get_turn(chat_id, int(number), actor=request.actor), int(after))
    if shown["turn"].running and not shown["events"]:
        return HttpResponse(status=204)
    memory = None if shown["turn"].running else recall(shown["sent"].asker(request.actor, chat_id))
    return render(request, "agent/progress.html", {"shown": shown, "memory": memory})


def _chat(request: PageRequest, chat_id: str) -> Chat:
    return Chat(assistant_of(current_runtime()), request.actor, chat_id)


def _turn(request: PageRequest, turn: ChatTurn) -> HttpResponse:
    address = reverse("chat-conversation", args=[turn.chat])
    if not request.htmx:
        return redirect(address)
    return replace_url(render(request, "agent/turn.html", {"shown": _shown(turn)}), address)


def _shown(turn: ChatTurn, after: int = 0) -> dict[str, Any]:
    """The turn was read before its events. If it has ended since, its ending is shown at the next poll."""
    events = events_of(turn, after)
    steps = [_with_tools_as_text(event) for event in events if event["kind"] != "ending"]
    ending = events[-1] if events and events[-1]["kind"] == "ending" and not turn.running else None
    last = steps[-1]["number"] if steps else after
    return {"turn": turn, "sent": message_of(turn), "events": steps, "ending": ending, "after": last}


def _with_tools_as_text(event: dict[str, Any]) -> dict[str, Any]:
    """Tools are shown as plain text: every prompt has them, and highlighting would be most of the page's cost."""
    return event | {"tools_text": "\n\n".join(as_json(tool["function"]) for tool in event.get("tools", ()))}


def _suggestions(request: PageRequest) -> list[str]:
    specs = (
        version.spec
        for version in current_runtime()
        .discovery.listed(current_runtime().snapshot, Asker(request.actor))
        .usable.versions.values()
    )
    by_group = {spec.group or spec.name: spec.examples[0].user for spec in specs if spec.examples}
    return [text for text in by_group.values() if len(text) <= 100][:_SUGGESTIONS]


_CHAT = r"^chat/(?P<chat_id>[0-9a-f]{16})/"
urlpatterns = [
    path("chat/", chat, name="chat"),
    re_path(_CHAT + "$", chat, name="chat-conversation"),
    re_path(_CHAT + "say/$", say, name="chat-say"),
    re_path(_CHAT + r"(?P<number>[0-9]{1,18})/decide/$", decide, name="chat-decide"),
    re_path(_CHAT + r"(?P<number>[0-9]{1,18})/after/(?P<after>[0-9]{1,18})/$", progress, name="chat-progress"),
]
