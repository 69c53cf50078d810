"""A rule of approval is read from every form of skill, checked with its line, and never wrongly says no."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillapp.calls.waiting.legible import legible, rows
from skillapp.spec.approval import asks, duration
from skillapp.spec.model import Approval
from skillapp.spec.parsing import values

OVER = "input.amount > `100`"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        (OVER, {}),
        (OVER, {"amount": None}),
        (OVER, {"amount": "500"}),
        (OVER, {"amount": [500]}),
        (OVER, {"Amount": 500}),
        ("input.currency == 'USD'", {}),
        ("input.currency == 'USD'", {"currency": None}),
        ("input.count == `5`", {"count": "5"}),
        ("input.force", {}),
        ("input.amount > '100'", {"amount": "$500"}),
        ("input.amount > '100'", {"amount": "0500"}),
        ("to_number(input.amount) > `100`", {"amount": "1,000"}),
        ("to_number(input.amount) > `100`", {"amount": "nan"}),
        ("input.order.total > `100`", {"order": None}),
        ("input.items[0] == 'gold'", {"items": []}),
        ("input.items[?price > `100`]", {"items": [{"price": 1}, {"cost": 500}]}),
        ("input.items[?to_number(price) > `100`]", {"items": [{"price": "many"}]}),
        ("sum(input.items[*].price) > `100`", {"items": [{"price": 1}, {"price": None}]}),
        ("input.currency == 'USD' && input.amount > `100`", {"amount": 500}),
        ("input.amount >", {"amount": 1}),
    ],
)
def test_a_condition_that_would_wrongly_come_out_false_asks(when, arguments):
    assert asks(Approval(when=when), arguments)


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        (OVER, {"amount": 100}),
        ("input.amount != `null` && input.amount > `100`", {}),
        ("(input.amount || `0`) > `100`", {}),
        ("not_null(input.amount, `0`) > `100`", {"amount": None}),
        ("input.items[?price > `100`]", {"items": [{"price": 1}]}),
        ("input.force", {"force": False}),
        ("input.day > '2030-01-01'", {"day": "2029-12-31"}),
    ],
)
def test_a_condition_that_is_plainly_false_does_not_ask(when, arguments):
    assert not asks(Approval(when=when), arguments)


@given(JSON)
def test_only_a_small_number_passes_a_limit(amount):
    small = type(amount) in (int, float) and float("-inf") < amount <= 100
    assert asks(Approval(when=OVER), {"amount": amount}) != small


@given(st.integers(1, 7 * 86_400))
def test_a_time_reads_back_as_it_is_shown(seconds):
    assert values.expiry(duration(seconds)) == seconds


@given(st.dictionaries(st.text(), JSON, max_size=3))
def test_every_character_that_an_approver_is_shown_can_be_seen(arguments):
    shown = [legible(text) for row in rows(arguments) for text in row]
    assert all(text.isprintable() and " " * 9 not in text for text in shown)
    assert len(shown) >= 2 * len(arguments)


def test_nested_values_are_listed_by_paths_that_cannot_be_forged():
    arguments = {"a": {"b": [{"c": 1}, []]}, "a.b": "x\u3164\U000e0041"}
    shown = [(path, legible(value)) for path, value in rows(arguments)]
    assert shown == [("a.b[0].c", "1"), ("a.b[1]", "[]"), ('"a.b"', '"x‹U+3164›‹U+E0041›"')]
