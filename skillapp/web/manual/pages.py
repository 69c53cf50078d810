"""The manual's Markdown files as HTML. They come with the console, so unlike users' text they may show pictures."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.utils.safestring import SafeString, mark_safe

from skillapp.config import paths
from skillapp.web.ui.markup import code_block

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


@dataclass(frozen=True)
class ManualPage:
    title: str
    html: SafeString
    sections: list[tuple[str, str]]
    """The anchor and the title of each second-level heading."""
    language: str


@cache
def manual_files() -> dict[str, Path]:
    """Each page and picture by its address under /manual/, which for a page is its path without `.md`."""
    files = (file for pattern in ("*.md", "*.png") for file in paths.MANUAL.rglob(pattern))
    return {file.relative_to(paths.MANUAL).as_posix().removesuffix(".md"): file for file in files}


def read_page(file: Path) -> ManualPage:
    parser = _parser()
    tokens = parser.parse(re.sub(r"\A<!--.*?-->", "", file.read_text(encoding="utf-8"), flags=re.DOTALL))
    sections = []
    used: Counter[str] = Counter()
    for token, following in zip(tokens, [*tokens[1:], tokens[0]], strict=True):
        if token.type == "heading_open":
            anchor = re.sub(r"[^\w -]", "", _text(following).lower()).replace(" ", "-")  # as GitHub makes it
            token.attrs["id"] = f"{anchor}-{used[anchor]}" if used[anchor] else anchor
            used[anchor] += 1
            if token.tag == "h2":
                sections.append((str(token.attrs["id"]), _text(following)))
        _fit_to_console(token)
    html = parser.renderer.render(tokens[3:], parser.options, {})  # the first three are the title
    return ManualPage(_text(tokens[1]), mark_safe(html), sections, "zh-Hans" if ".zh-CN." in file.name else "en")


def _text(inline: "Token") -> str:
    return "".join(child.content for child in inline.children or ())


def _fit_to_console(token: "Token") -> None:
    token.attrs.pop("style", None)  # a column's alignment, which the content security policy would refuse
    if token.type == "table_open":
        token.attrs["tabindex"] = "0"  # a wide table scrolls
    for child in token.children or ():
        if child.type == "link_open":
            child.attrs["href"] = re.sub(r"^([^:#]+)\.md(?=#|$)", r"\1", str(child.attrs["href"]))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.add_render_rule("fence", _render_code)
    return parser


def _render_code(renderer: Any, tokens: Sequence["Token"], index: int, options: Any, env: Any) -> str:
    return code_block(tokens[index].content, tokens[index].info.strip().partition(" ")[0])
