"""Inspects a skill's Python without running it."""

import ast
from collections.abc import Iterator
from typing import Literal

from skillapp.config.message import Message, comma_list
from skillapp.spec.diagnostics import unloadable

Function = ast.FunctionDef | ast.AsyncFunctionDef
_DECORATOR = "register_skill"


def import_time_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the statements that run at import, inside `if` and `try` too."""
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from import_time_statements(child)


def _assigned(statement: ast.AST) -> list[str]:
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    return []


def top_names(module: ast.Module) -> dict[str, Function | None]:
    """Name -> its function, or None where it is imported or assigned and so may be one."""
    names: dict[str, Function | None] = {}
    for statement in import_time_statements(module):
        if isinstance(statement, Function):
            names[statement.name] = statement
        elif isinstance(statement, ast.ImportFrom):
            names |= {alias.asname or alias.name: None for alias in statement.names}
        else:
            names |= {name: names.get(name) for name in _assigned(statement)}
    return names


def run_style(function: Function | None, parameters: set[str]) -> Literal["params", "keywords"]:
    """`run(params)` takes one dict. `run(city)`, where `city` is a parameter, takes keywords."""
    if function is None:
        return "params"
    positional = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
    needed = len(positional) - len(function.args.defaults)
    takes_dict = positional and needed <= 1 and (positional[0] == "params" or positional[0] not in parameters)
    return "params" if takes_dict or (function.args.vararg and not positional) else "keywords"


def handler_name(module: ast.Module, skill: str, file: str) -> str:
    names = top_names(module)
    usual = ("handler", "handle", "run", skill.replace("-", "_"))
    # `from subprocess import run` must not win over a function that the file defines.
    public = [name for name, function in names.items() if function and not name.startswith("_")]
    candidates = [name for name in usual if names.get(name)] or (public if len(public) == 1 else [])
    if "handler" in names:
        return "handler"
    if found := candidates or [name for name in usual if name in names]:
        return found[0]
    reason = (
        Message("It has several public functions: {public}.", public=comma_list(public))
        if public
        else Message("It has no public function.")
    )
    raise unloadable(reason, file, 1, Message("Name the one to call `handler`."))


def registered_classes(module: ast.Module) -> list[ast.ClassDef]:
    statements = list(import_time_statements(module))
    imported = [alias for node in statements if isinstance(node, ast.ImportFrom) for alias in node.names]
    spellings = {_DECORATOR} | {alias.asname for alias in imported if alias.name == _DECORATOR and alias.asname}
    classes = [node for node in statements if isinstance(node, ast.ClassDef)]
    return [node for node in classes if any(_last_name(item) in spellings for item in node.decorator_list)]


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return _last_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def attribute_lines(node: ast.ClassDef) -> dict[str, int]:
    return {name: statement.lineno for statement in node.body for name in _assigned(statement)}


def literal_name(node: ast.ClassDef) -> str:
    """The skill's name where the class spells it out, else the class's."""
    for statement in node.body:
        value = getattr(statement, "value", None)
        if "name" in _assigned(statement) and isinstance(value, ast.Constant) and isinstance(value.value, str):
            return value.value
    return node.name
