import copy
import json
import pickle

import pytest
from django.template import Context, Template
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from skillapp.config.message import Message, Text, dump_text, joined, load_text, translated
from skillapp.models.fields import MessageJSON, MessageText

FILES = "{name} has {count:,} file.", "{name} has {count:,} files."


class Chinese:
    def gettext(self, template):
        return {"Rename {name!r}.": "请重命名 {name!r}。"}.get(template, template)

    def ngettext(self, singular, plural, count):
        return "{name} 有 {count:,} 个文件。"


@pytest.fixture
def chinese(monkeypatch):
    monkeypatch.setattr(Message, "translations", Chinese())


def advice(name):
    return joined(Message(*FILES, name=name, count=1200), "", Message("Rename {name!r}.", name=name))


def test_programs_get_english_and_a_page_gets_the_translation_with_users_text_as_text(chinese):
    message = advice("<b>{x}")
    assert str(message) == json.loads(json.dumps(message)) == "<b>{x} has 1,200 files. Rename '<b>{x}'."
    assert Message(*FILES, name="a", count=1) == "a has 1 file."
    shown = "&lt;b&gt;{x} 有 1,200 个文件。请重命名 &#x27;&lt;b&gt;{x}&#x27;。"
    page = Template("{% load console %}{{ message }}|{{ message|translated|truncatechars:99 }}")
    assert page.render(Context({"message": message})) == f"{shown}|{shown}"


def test_a_message_survives_copies_models_and_columns(chinese):
    class Report(BaseModel):
        reason: Text

    message, text, document = advice("a\0"), MessageText(), MessageJSON()
    copies = [
        copy.deepcopy(message),
        pickle.loads(pickle.dumps(message)),
        Report(reason=message).model_dump()["reason"],
        text.from_db_value(text.get_prep_value(message)),
        document.from_db_value(document.get_prep_value({"all": (message,)}))["all"][0],
    ]
    assert [translated(each) for each in copies] == [translated(message)] * 5
    assert "\0" not in text.get_prep_value(message)
    assert json.loads(Report(reason=message).model_dump_json()) == {"reason": str(message)}


@given(st.text(), st.integers() | st.floats(allow_nan=False))
def test_any_parameters_are_read_back(name, count):
    message = Message(*FILES, name=name, count=count)
    read = load_text(dump_text(message))
    assert (read, read.forms, read.parameters) == (message, FILES, {"name": name, "count": count})


@given(st.text('\x1f[]{}",a0:', max_size=20) | st.text())
def test_a_persons_own_text_is_never_taken_for_a_message(text):
    assert load_text(dump_text(text)) == text


@pytest.mark.parametrize("forged", ['aaa\x1f[["bbb"], {}]', 'a\x1f[["{x:9999999999}"], {"x": 1}]'])
def test_typed_text_that_looks_like_a_stored_message_stays_what_was_typed(forged):
    assert load_text(dump_text(forged)) == forged
