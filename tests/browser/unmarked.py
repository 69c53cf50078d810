"""Finds the English that is left on pages in the pseudo-locale, apart from what the console's users wrote."""

import ast
import re
from pathlib import Path

from django.conf import settings
from django.http import HttpResponse

from tests.browser import chromium
from tests.browser.crawler import crawl
from tests.translations.pseudo_locale import LANGUAGE

ROOT = Path(__file__).parents[2]
_TEXTS = Path(__file__).with_name("texts.js").read_text()
_STYLE = re.compile(r"<style>.*?</style>", re.DOTALL)
_LATIN_RUN = re.compile(r"[ -~’…]+")
_IDENTIFIER = re.compile(r"\S*(?:[\d_/=@$\\]|\w[.:]\w|[a-z][A-Z]|--)\S*|`[^`]*`|\b[A-Z]{2,}\b")
_WORD = re.compile(r"[A-Za-z]+(?:[-'’][A-Za-z]+)*")
NAMES = ["Skill Console", "Claude Code", "Claude Desktop", "Cursor", "VS Code", "Codex", "Gemini", "Python", "English"]
NAMES += ["openai", "anthropic", "gemini", "mcp", "admin", "system", "billing", "SQLite", "PostgreSQL"]


def _words(text):
    """Returns the runs of plain words in a text. A sentence's end or an identifier ends a run."""
    for run in _LATIN_RUN.findall(re.sub(r"[\w'-]*(…|\.\.\.)|\w+Error: .*", "|", text)):
        for part in re.split(r"[|.:;,()\"\[\]]", _IDENTIFIER.sub("|", run)):
            phrase = " ".join(_WORD.findall(part))
            if len(phrase) > 1 and not re.fullmatch(r"[a-z]+(-[a-z]+)+", phrase):  # such as a lint rule's name
                yield phrase


def strings_in(*patterns):
    """What these files hold as data: a Python file's strings without its docstrings, and any other file whole."""
    for path in (path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file()):
        if path.suffix == ".py":
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
            constants = (node for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings)
            yield from (node.value for node in constants if isinstance(node.value, str))
        elif path.suffix != ".pyc":
            yield path.read_text(errors="replace")


class UnmarkedText:
    """`data` is every text that the console was given, which a page shows as it is."""

    def __init__(self, page, data):
        self.page, self.found = page, {}
        page.context.add_cookies(
            [{"name": settings.LANGUAGE_COOKIE_NAME, "value": LANGUAGE, "domain": "127.0.0.1", "path": "/"}]
        )
        texts = [*data, *NAMES]
        self._phrases = {
            phrase for text in texts for each in (*text.splitlines(), " ".join(text.split())) for phrase in _words(each)
        }
        self._all = f" {' | '.join(self._phrases)} "

    def read(self, place, html=None):
        # The review's file has a style sheet of its own, which the policy of the page that parses it would report.
        for text in self.page.evaluate(_TEXTS, html and _STYLE.sub("", html)):
            for phrase in _words(text):
                # Several words may be a part of a longer text, but one word is found in nearly any.
                if phrase not in self._phrases and not (" " in phrase and f" {phrase} " in self._all):
                    self.found.setdefault(phrase, f"{text[:150]!r} on {place}")

    def open(self, address):
        """Reads a page after its scripts have drawn their charts and controls."""
        assert self.page.goto(address).ok, address
        chromium.wait_for_charts(self.page)
        self.read(address)

    def crawl(self, client, *starts, **limits):
        """Reads every page and fragment that links lead to, and returns the routes and actions found."""
        client.cookies[settings.LANGUAGE_COOKIE_NAME] = LANGUAGE
        reader = self

        class Reading:
            def get(self, address, **options):
                if address.startswith("/manual/"):  # it is written in English
                    return HttpResponse()
                reply = client.get(address, **options)
                if not reply.streaming and reply.get("Content-Type", "").startswith("text/html") and reply.content:
                    reader.read(address, reply.text)
                return reply

        return crawl(Reading(), *starts, **limits)

    def __str__(self):
        return "\n".join(f"{phrase}: {where}" for phrase, where in self.found.items())
