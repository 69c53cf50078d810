"""Plain English that the console once made from a message is translated again when a page shows it."""

import re
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, ValidationError

from skillapp.config.message import Message, comma_list, joined, translated
from skillapp.config.recognition import Templates
from skillapp.errors import Refusal
from tests.translations.pseudo_locale import pseudo, uses


class Pseudo:
    def gettext(self, template):
        return pseudo(template)

    def ngettext(self, singular, plural, count):
        return pseudo(plural)


@pytest.fixture(autouse=True)
def translations(monkeypatch):
    monkeypatch.setattr(Message, "translations", Pseudo())


@pytest.fixture(scope="module")
def known():
    return Templates({tuple(filter(None, (use.singular, use.plural))) for use in uses()})


def latin(text):
    return " ".join(re.findall("[A-Za-z_]+", translated(text)))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("The skill did not answer within 0.5 s, and was stopped.", ""),
        ("echo is disabled.", "echo"),
        ("Ask for less at a time. Do not repeat this call now. Tell the user that it failed.", ""),
        ("The request's body is over 1,048,576 bytes.", ""),
        ("The program 'node' is not installed where the skill runs.", "node"),
        ('Field "a" of the result has type set, which JSON cannot hold.', "a set"),
        ('Step "pay" failed. The skill failed with an unexpected error.', "pay"),
        ("The service answered with status 401: it does not accept the skill's credentials.", ""),
        ("days: Input should be less than or equal to 5.", "days"),
        ("id is sent as a form, so it must be an object.", "id"),
        (
            'The arguments do not fit weather. "city" is required. It must be a string. "days" must be an integer '
            '(at least 1, at most 5) or null, but got the string "a few". Example: 1.',
            "weather city days null a few",
        ),
        ('"id" must be a string (matching ^[0-9]{10}$), but got the number 7. Example: "0000000007".', "id"),
        ("A person denied this call: the amount is wrong", "the amount is wrong"),
    ],
)
def test_the_consoles_sentences_are_translated_but_for_their_values(known, text, left):
    assert known.recognize(text) == text
    assert latin(known.recognize(text)) == left


@pytest.mark.parametrize(
    "text",
    ["Payment failed.", "Refund needs approval.", "Your account is disabled.", "Cancel", "Send cash or an integer"],
)
def test_other_peoples_sentences_stay_as_they_are(known, text):
    assert translated(known.recognize(text)) == text


PIECES = [
    "echo is disabled.",
    " or ",
    "a string",
    " (",
    ")",
    ", ",
    ". ",
    "\n",
    "{x}",
    '"',
    "'",
    "\\",
    " ",
    "at most 1e9",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join))
def test_recognizing_never_changes_the_english_and_what_it_gives_can_be_shown(known, text):
    assert known.recognize(text) == text
    assert isinstance(translated(known.recognize(text)), str)


def test_pydantics_errors_are_translated_and_keep_their_english():
    class Terms(BaseModel, extra="forbid"):
        a: int = Field(le=5)
        b: str = Field(min_length=1)
        c: Literal["x", "y", "z"]
        d: bool
        e: float
        f: list[int]

    with pytest.raises(ValidationError) as raised:
        Terms.model_validate({"a": 6, "b": "", "c": "w", "d": "maybe", "e": "many", "g": 1})
    errors = raised.value.errors()
    refusal = Refusal.of_validation(errors)
    assert refusal.message == "; ".join(f"{error['loc'][0]}: {error['msg']}" for error in errors)
    assert latin(refusal.message) == "a b c x y z d e f g"


def test_lists_and_sentences_take_the_punctuation_of_the_language(monkeypatch):
    chinese = {"{item}, {next_item}": "{item}、{next_item}", "It has {names}.": "它有 {names}。"}
    monkeypatch.setattr(Pseudo, "gettext", lambda _, template: chinese.get(template, template))
    text = joined(Message("It has {names}.", names=comma_list(["a", "b, c"])), "Their words.", "More.")
    assert text == "It has a, b, c. Their words. More."
    assert translated(text) == "它有 a、b, c。Their words. More."
