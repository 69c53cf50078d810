"""Finds every translatable message in the Python files and templates. Scripts get their words from templates."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.utils.translation.template import templatize

from tests.translations.django_messages import BEGINNINGS

ROOT = Path(__file__).parents[2]

# What each function's leading arguments are.
FUNCTIONS = {
    "Message": ("singular", "plural"),
    **dict.fromkeys(("_", "gettext", "gettext_lazy", "gettext_noop"), ("singular",)),
    **dict.fromkeys(("ngettext", "ngettext_lazy"), ("singular", "plural")),
    **dict.fromkeys(("pgettext", "pgettext_lazy"), ("context", "singular")),
    **dict.fromkeys(("npgettext", "npgettext_lazy"), ("context", "singular", "plural")),
}
_STRING = r"""u?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_TEMPLATIZED_CALL = re.compile(rf" (_|n?p?gettext)\(({_STRING}(?:, {_STRING})*)")


@dataclass(frozen=True)
class Use:
    """One place where the source asks for a translation."""

    place: str
    function: str
    singular: str
    plural: str = ""
    context: str = ""


def in_python(source: str, name: str) -> Iterator[Use]:
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Call):
            continue
        function = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        given = dict(zip(FUNCTIONS.get(function, ()), node.args, strict=False))
        place = f"{name}:{node.lineno}"
        if given and all(isinstance(each, ast.Constant) for each in given.values()):
            yield Use(place, function, **{role: each.value for role, each in given.items()})
        elif any(isinstance(each, ast.JoinedStr | ast.IfExp | ast.BinOp) for each in given.values()):
            raise ValueError(f"{place}: the text of {function}() is computed, so no translation can match it.")


def in_template(source: str, name: str) -> Iterator[Use]:
    calls = templatize(source, origin=name)
    for call in _TEMPLATIZED_CALL.finditer(calls):
        line = calls.count("\n", 0, call.start()) + 1
        given = zip(FUNCTIONS[call[1]], ast.literal_eval(f"[{call[2]}]"), strict=True)
        yield Use(f"{name}:{line}", call[1], **dict(given))


def in_django() -> Iterator[Use]:
    for module, beginnings in BEGINNINGS.items():
        uses = in_python(inspect.getsource(module), module.__name__)
        yield from (use for use in uses if use.singular.startswith(beginnings))


def all_uses() -> list[Use]:
    uses = list(in_django())
    for pattern, find in (
        ("console/*.py", in_python),
        ("skillapp/**/*.py", in_python),
        ("templates/**/*.*", in_template),
    ):
        for path in sorted(ROOT.glob(pattern)):
            source = path.read_text(encoding="utf-8")
            if find is in_template or re.search(r"Message\(|gettext", source):
                uses += find(source, path.relative_to(ROOT).as_posix())
    return [use for use in uses if use.singular]
