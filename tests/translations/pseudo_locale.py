"""A language in which every marked text has lost its Latin letters, so that any which are left were not translated."""

import re
from contextlib import contextmanager
from functools import cache

import polib
import pytest
from django.utils.translation import trans_real

from skillapp.web.ui import language, translations
from tests.translations.extraction import all_uses

LANGUAGE = "zh-hans"
"""It takes the place of the Chinese catalog, so that Django's own texts are translated too."""

_KEPT = re.compile(r"\{\{|\}\}|\{[^{}]*\}|%%|%(?:\(\w+\))?[\d.]*[sdrfg]|<[^<>]+>|&\w+;")
_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_CIRCLED = str.maketrans(_LETTERS, "ⓐⓑⓒⓓⓔⓕⓖⓗⓘⓙⓚⓛⓜⓝⓞⓟⓠⓡⓢⓣⓤⓥⓦⓧⓨⓩ" * 2)


def pseudo(text):
    between = [part.translate(_CIRCLED) for part in _KEPT.split(text)]
    return "".join(part + kept for part, kept in zip(between, [*_KEPT.findall(text), ""], strict=True))


def is_translated(text):
    """Whether it has any pseudo-locale or Chinese text, also as JSON escapes it."""
    return bool(re.search(r"[ⓐ-ⓩ一-鿿]|\\u(24[de]|[4-9][0-9a-f]{2})[0-9a-f]", text))


uses = cache(all_uses)


@cache
def _catalog():
    catalog = polib.POFile()
    catalog.metadata = {"Content-Type": "text/plain; charset=UTF-8", "Plural-Forms": "nplurals=1; plural=0;"}
    for context, singular, plural in sorted({(use.context, use.singular, use.plural) for use in uses()}):
        said = (
            {"msgid_plural": plural, "msgstr_plural": {0: pseudo(plural)}} if plural else {"msgstr": pseudo(singular)}
        )
        catalog.append(polib.POEntry(msgctxt=context or None, msgid=singular, **said))
    return str(catalog)


@contextmanager
def pseudo_locale(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(translations, "LOCALE", folder)
        patch.setattr(trans_real, "_translations", {})
        path = translations.po_path(LANGUAGE)
        path.parent.mkdir(parents=True)
        path.write_text(_catalog(), encoding="utf-8")
        language.known_templates.cache_clear()
        try:
            yield
        finally:
            language.known_templates.cache_clear()
