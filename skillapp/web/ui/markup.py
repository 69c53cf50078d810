"""Users' code, JSON and Markdown as HTML in which their text stays text."""

import difflib
import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from django.template.defaultfilters import filesizeformat
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from skillapp.config.message import translated
from skillapp.results.shortening import Shortened
from skillapp.web.ui.components import icon

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token
    from pygments.lexer import Lexer

# Longer text is shown plain: highlighting takes about a second per megabyte and multiplies its size.
RICH_TEXT_LIMIT = 100_000
_MOST_DIFFED_LINES = 5_000
_ESCAPE = re.compile(r"(?P<characters>(\\u[0-9a-fA-F]{4})+)|(?P<cut>\\(u[0-9a-fA-F]{0,3})?\Z)|\\.")


def code_spans(text: str) -> SafeString:
    """A problem's message, with what it holds between backticks set as code."""
    return mark_safe(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(translated(text))))


def json_text(value: Any, indent: int | None = 2) -> str:
    """JSON is formatted here and not in the browser, where integers past 2**53 would be rounded."""
    if isinstance(value, Shortened):
        return shortened_line(value)
    return _encodable(json.dumps(value, indent=indent, ensure_ascii=False, default=str))


def json_block(value: Any) -> SafeString:
    if not isinstance(value, Shortened):
        return code_block(json_text(value), "json", "wrap")
    if value.removed:
        said = _("This was removed to keep the log within its disk budget.")
    else:
        said = _("This was too large to log whole: %(size)s.") % {"size": filesizeformat(value.bytes)}
    start = code_block(json_start_text(value.start), style="wrap") if value.start else ""
    return format_html('<p class="padded muted small">{}</p>{}', said, start)


def shortened_line(payload: Shortened) -> str:
    """The note comes first, where no further cut can take it off."""
    if payload.removed:
        return _("(removed from the log)")
    note = _("(shortened from %(size)s)") % {"size": filesizeformat(payload.bytes)}
    return f"{note} {json_start_text(payload.start)}" if payload.start else note


def json_start_text(start: str) -> str:
    """The start of stored JSON, with the characters that were sent in place of their `\\u` escapes."""

    def unescaped(escape: re.Match[str]) -> str:
        if escape["characters"]:
            return json.dumps(json.loads(f'"{escape[0]}"'), ensure_ascii=False)[1:-1].encode(errors="ignore").decode()
        return "" if escape["cut"] else escape[0]

    return f"{_ESCAPE.sub(unescaped, start)}…"


def json_diff(old: Any, new: Any) -> str:
    """The lines of a unified diff, or "" when the two are the same."""
    before, after = json_text(old).split("\n"), json_text(new).split("\n")
    if before != after and len(before) + len(after) > _MOST_DIFFED_LINES:
        return _("The two differ, and are too long to compare line by line.")
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:]) if before != after else ""


def code_block(text: str, language: str = "", style: str = "") -> SafeString:
    """`language` is a Pygments name or a file name. `style` is any of `wrap`, `tall` and `numbered`."""
    return format_html(
        '<div class="code {}"><pre tabindex="0">{}</pre>{}</div>',
        style,
        _highlight(_encodable(str(text)), language, numbered="numbered" in style),
        copy_button(),
    )


def copy_button(text: str = "") -> SafeString:
    return format_html(
        '<button type="button" class="button ghost small square" data-copy="{0}" aria-label="{1}" title="{1}">'
        "{2}{3}</button>",
        text,
        _("Copy"),
        icon("copy", 14),
        icon("check", 14),
    )


def markdown(text: str, relink: Callable[[str], str] = str) -> SafeString:
    """HTML in the text is shown as typed, and an image becomes a link, so that nothing is fetched."""
    if len(text) > RICH_TEXT_LIMIT:
        return code_block(text, style="wrap")
    parser = _markdown_parser()
    tokens = parser.parse(_encodable(text))
    for token in tokens:
        _fit_to_page(token, relink)
    return format_html('<div class="prose">{}</div>', mark_safe(parser.renderer.render(tokens, parser.options, {})))


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 cannot."""
    return text.encode("utf-8", "backslashreplace").decode()


def _highlight(text: str, language: str, *, numbered: bool) -> SafeString:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter

    if len(text) > RICH_TEXT_LIMIT:
        return escape(text)
    html = highlight(text, _lexer(language), HtmlFormatter(linespans="L" if numbered else ""))
    return mark_safe(html.partition("<pre>")[2].rpartition("</pre>")[0])


def _lexer(language: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
    from pygments.util import ClassNotFound

    find = get_lexer_for_filename if "." in language else get_lexer_by_name
    try:
        return find(language or "text", stripnl=False)
    except ClassNotFound:
        return get_lexer_by_name("text", stripnl=False)


@cache
def _markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
    parser.add_render_rule("fence", _render_code)
    parser.add_render_rule("code_block", _render_code)
    return parser


def _render_code(renderer: Any, tokens: Sequence["Token"], index: int, options: Any, env: Any) -> str:
    return code_block(tokens[index].content, tokens[index].info.strip().partition(" ")[0])


def _fit_to_page(token: "Token", relink: Callable[[str], str]) -> None:
    if token.type in ("heading_open", "heading_close"):
        # The page and its card already have the first two levels.
        token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    if alignment := token.attrs.pop("style", ""):
        # The content security policy allows no style attribute.
        token.attrs["class"] = f"align-{str(alignment).partition(':')[2]}"
    for child in token.children or ():
        if child.type == "link_open":
            child.attrs |= {"href": relink(str(child.attrs["href"])), "rel": "nofollow noreferrer"}
