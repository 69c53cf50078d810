"""JSON encoders that are built once. `JSONEncoder.encode` builds one each time, which outweighs a small value."""

from __future__ import annotations

from json import JSONEncoder, encoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def compact_encoder(**options: Any) -> Callable[[Any], str]:
    """Takes the options of `JSONEncoder`. A value that holds itself raises `RecursionError`."""
    plain = JSONEncoder(separators=(",", ":"), **options)
    quote = encoder.encode_basestring_ascii if plain.ensure_ascii else encoder.encode_basestring
    pieces = vars(encoder)["c_make_encoder"](
        None, plain.default, quote, None, ":", ",", plain.sort_keys, plain.skipkeys, plain.allow_nan
    )
    return lambda value: "".join(pieces(value, 0))
