from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillapp.cli.output import AllowBuilds, print_json, stderr
from skillapp.cli.workbench import Beside, open_workbench
from skillapp.errors import Refusal
from skillapp.spec.diagnostics import Unloadable

if TYPE_CHECKING:
    from skillapp.calls.standalone import LocalSkill

app = typer.Typer()


@app.command(rich_help_panel="Write skills")
def run(
    path: Annotated[Path, typer.Argument(exists=True, help="A skill's folder or file.")],
    args: Annotated[str, typer.Option(help="The arguments, as a JSON object.")] = "{}",
    skill: Annotated[str, typer.Option(help="Which skill, when the folder holds several.")] = "",
    user_id: Annotated[str, typer.Option(help="The user that the call is for.")] = "",
    context: Annotated[str, typer.Option(help="The caller's context, as a JSON object.")] = "{}",
    files: Annotated[
        Path | None, typer.Option(file_okay=False, help="The folder for returned files. By default a temporary one.")
    ] = None,
    beside: Beside = None,
    allow_builds: AllowBuilds = False,
    _json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Call one skill from its folder, with no server or database, and print the envelope."""
    import asyncio

    from skillapp.calls.files.folder import unused_temporary_folder
    from skillapp.calls.payloads import read_json
    from skillapp.calls.request import Answer, Caller, CallRequest
    from skillapp.calls.standalone import AUTHOR

    try:
        arguments = read_json(args, "--args")
        caller = Caller(user_id=user_id, context=read_json(context, "--context"))
    except (Refusal, ValueError) as error:
        raise typer.BadParameter(str(error)) from None
    bench = open_workbench(beside, allow_builds)
    skills = bench.load(path)
    request = CallRequest(_chosen(skills, skill, path), arguments, AUTHOR, caller)

    async def call() -> Answer:
        versions = (local.version for local in skills if local.version)
        async with bench.pipeline(versions, files or unused_temporary_folder()) as pipeline:
            return await pipeline.call(request)

    answer = asyncio.run(call())
    for attempt in answer.record.attempts if answer.record else ():
        if printed := f"{attempt['output']}\n{attempt['detail']}".strip():
            stderr.print(printed)
    print_json(answer.envelope)
    raise typer.Exit(0 if answer.envelope["success"] else 1)


def _chosen(skills: "list[LocalSkill]", name: str, path: Path) -> str:
    matching = [local for local in skills if name in ("", local.found.name)]
    if not matching:
        raise Refusal(f"{path} holds no skill{f' named {name!r}' if name else ''}.")
    if len(matching) > 1 and not name:
        names = ", ".join(local.found.name for local in matching[:20])
        raise typer.BadParameter(f"{path} holds {len(matching)} skills: {names}. Choose one with --skill.")
    if matching[0].version is None:
        raise Unloadable(*matching[0].problems)
    return matching[0].found.name
