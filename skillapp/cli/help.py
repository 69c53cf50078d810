"""Typer's help shows a flag as `--json <bool>`, as if it took a value. This group of commands shows the name alone."""

from typing import Any

from typer.core import TyperGroup


class RootGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_flag_types(self, ctx)
        super().format_help(ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        waiting = [command] if command else []
        while waiting:
            _hide_flag_types(each := waiting.pop(), ctx)
            waiting += getattr(each, "commands", {}).values()
        return name, command, rest


def _hide_flag_types(command: Any, ctx: Any) -> None:
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
