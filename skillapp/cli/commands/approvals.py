import json
from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.calls.waiting.legible import legible, rows
from skillapp.cli.output import AsJson, print_json, stdout
from skillapp.cli.remote import Key, Url, connect, route

app = typer.Typer()
approvals = typer.Typer(help="Read and decide the calls that wait for approval.", no_args_is_help=True)
app.add_typer(approvals, name="approvals", rich_help_panel="Observe")

CallId = Annotated[str, typer.Argument(help="As `approvals list` gives it.")]
Why = Annotated[str, typer.Option(help="Kept with the call and in the audit log. The caller is told why it is denied.")]
_PREVIEW = 80


@approvals.command("list")
def list_approvals(
    skill: Annotated[str, typer.Option(help="Show only this skill's calls.")] = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """List the calls that wait, beginning with the one that expires first."""

    def here(actor: Actor) -> Any:
        from skillapp.calls.waiting.inbox import awaiting_approval, request_in

        return (request_in(stored, actor) for stored in awaiting_approval(actor, skill).iterator(100))

    console = connect(url, key)
    waiting = console.items(here, "/approvals", skill=skill)
    if as_json:
        print_json(waiting)
        return
    for asked in waiting:
        start = json.dumps(asked["arguments"], ensure_ascii=False)
        start = start if len(start) <= _PREVIEW else f"{start[:_PREVIEW]}…"
        stdout.print(legible(f"{asked['call_id']}  {asked['skill']}  {asked['caller']}  {start}"))
    stdout.print(
        f"To read one whole: skill-console approvals show ID{console.options}" if waiting else "No call waits."
    )


@approvals.command()
def show(call_id: CallId, url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Show a call with the user's request and all its arguments, or who decided it."""

    def here(actor: Actor) -> Any:
        from skillapp.calls.waiting.inbox import read_request

        return read_request(call_id, actor=actor)

    asked = connect(url, key).perform(here, "GET", route("approvals", call_id), expect="call_id")
    if as_json:
        print_json(asked)
        return
    facts = {"skill": f"{asked['skill']} {asked['version']}", "caller": asked["caller"], "expires": asked["expires_at"]}
    facts |= {"a step of": asked["workflow"], "if approved now, refused with": asked["would_be_refused"]}
    typed = {"user": asked["user_id"], "request": asked["query"], "reason": asked["approval"].get("reason")}
    facts |= {name: asked["approval"].get(name) for name in ("decision", "by")}
    facts |= {name: text and json.dumps(text, ensure_ascii=False) for name, text in typed.items()}
    lines = [f"{name}: {text}" for name, text in facts.items() if text]
    if asked["arguments"] is not None:
        lines += ["arguments:", *(f"  {path}: {value}" for path, value in rows(asked["arguments"]))]
    stdout.print(legible("\n".join(lines)))


@approvals.command()
def approve(call_id: CallId, reason: Why = "", url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Let a call run, once. A running server runs it."""
    _decide("approve", call_id, reason, url, key, as_json)


@approvals.command()
def deny(call_id: CallId, reason: Why = "", url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Refuse a call."""
    _decide("deny", call_id, reason, url, key, as_json)


def _decide(verb: str, call_id: str, reason: str, url: str, key: str, as_json: bool) -> None:
    def here(actor: Actor) -> Any:
        from skillapp.calls.waiting import decisions

        (decisions.approve_call if verb == "approve" else decisions.deny_call)(call_id, actor=actor, reason=reason)
        return decisions.Decided.of(call_id)

    path = route("calls", call_id, verb)
    decided = connect(url, key).perform(here, "POST", path, expect="approval", json={"reason": reason})
    if as_json:
        print_json(decided)
    else:
        stdout.print("The call was {decision} by {by}.".format_map(decided["approval"]))
