"""Escapes callers' text in notices, so that chat, mail and Markdown readers make no mention or link of it."""

import re

_LOOK_ALIKES = str.maketrans("@<>", "＠＜＞")
_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_DOT_IN_A_HOST = re.compile(r"(?<=\w)\.(?=[A-Za-z]\w)|(?<=\d)\.(?=\d+\.\d+\.\d)")
# Browsers take the Chinese full stop for a dot. It mostly ends a sentence, so it stays and a space follows it.
_STOP_IN_A_HOST = re.compile(r"(?<=\w)。(?=[A-Za-z]\w)")


def escape_mentions(text: str) -> str:
    """Returns one line that reads the same, but that no client takes for markup, a mention or an address."""
    text = _BREAKS.sub(" ", text).translate(_LOOK_ALIKES).replace("://", "：//").replace("](", "] (")
    return _DOT_IN_A_HOST.sub("\N{ONE DOT LEADER}", _STOP_IN_A_HOST.sub("。 ", text))
