import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillapp.execution.worker.compact_json import compact_encoder
from skillapp.execution.worker.frames import to_json, with_result_apart

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just('"data":0\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.just("data"), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(VALUES, st.booleans())
def test_it_writes_what_the_standard_encoder_writes(value, ensure_ascii):
    expected = json.dumps(value, ensure_ascii=ensure_ascii, separators=(",", ":"))
    assert compact_encoder(ensure_ascii=ensure_ascii)(value) == expected


def test_it_keeps_the_standard_encoders_options():
    assert compact_encoder(default=str, skipkeys=True)({(1,): 1, "a": {2}}) == '{"a":"{2}"}'
    with pytest.raises(ValueError, match="Out of range"):
        compact_encoder(allow_nan=False)([float("nan")])


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(VALUES, VALUES)
def test_a_result_that_is_sent_apart_is_cut_out_exactly(data, extra):
    answer = {"ending": "answered", "data": data, "extra": extra}
    head, result = with_result_apart(answer, to_json(answer)).split(b"\n")
    assert json.loads(head) | {"data": json.loads(result)} == answer
