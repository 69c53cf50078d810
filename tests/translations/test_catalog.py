import polib
import pytest

from tests.translations.checks import GLOSSARY, problems
from tests.translations.extraction import Use, all_uses, in_python, in_template
from tests.translations.update import read_catalog, translation_of, updated

TERMS = GLOSSARY.read_text(encoding="utf-8")


def test_every_message_has_a_sound_chinese_translation():
    found = list(problems(read_catalog(), all_uses(), TERMS))
    if found:
        advice = "Run `python -m tests.translations.update`, and translate what it lists."
        pytest.fail("\n".join([advice, *found]), pytrace=False)


def catalog_of(*entries):
    catalog = polib.POFile()
    catalog.extend(entries)
    return catalog


@pytest.mark.parametrize(
    ("function", "english", "right", "wrong", "fault"),
    [
        ("_", "Save", "保存", " ", "no translation"),
        ("_", "Add a new skill", "添加技能", "Add a new skill", "still in English"),
        ("_", "Delete %(name)s?", "删除 %(name)s？", "删除 %(nam)s？", "placeholders"),
        ("_", "%(share).1f pts", "%(share).1f 个百分点", "%(share)s 个百分点", "placeholders"),
        ("_", "at %(share)s%%", "比例 %(share)s%%", "比例 %(share)s%", "placeholders"),
        ("_", "%s of %d", "%s，共 %d", "共 %d，%s", "placeholders"),
        ("_", "Delete {path}?", "删除 {path}？", "删除？", "placeholders"),
        ("Message", "{count:,} calls", "{count:,} 次调用", "{count} 次调用", "placeholders"),
        ("Message", "No {name!r}.", "没有 {name!r}。", "没有 {name}。", "placeholders"),
        ("Message", "Write {{}}.", "请写 {{}}。", "请写 {{}。", "placeholders"),
        ("gettext", '<a href="/a">Open</a>', '<a href="/a">打开</a>', '<a href="/b">打开</a>', "HTML tags"),
        ("gettext", "Open", "打开", "<b>打开</b>", "HTML tags"),
        ("Message", "Add `name`.", "请添加 `name`。", "请添加 `名称`。", "code"),
        ("gettext", "Row $0", "第 $0 行", "第 $1 行", "code"),
        ("_", "Canary calls", "灰度版调用数", "金丝雀调用数", "glossary has 灰度版"),
        ("_", "API keys", "API 密钥", "API密钥", "a space"),
        ("_", "Saved.", "已保存。", "已保存.", "full-width"),
    ],
)
def test_a_wrong_translation_is_named_and_the_right_one_passes(function, english, right, wrong, fault):
    def found(chinese):
        return list(problems(catalog_of(polib.POEntry(msgid=english, msgstr=chinese)), uses, TERMS))

    uses = [Use("a.py:1", function, english)]
    assert found(right) == []
    [problem] = found(wrong)
    assert fault in problem


def test_missing_stale_fuzzy_and_disordered_entries_are_named():
    def found(*entries):
        return " ".join(problems(catalog_of(*entries), [Use("a.py:1", "_", "Edit"), Use("a.py:2", "_", "Save")], TERMS))

    edit, save = polib.POEntry(msgid="Edit", msgstr="编辑"), polib.POEntry(msgid="Save", msgstr="保存")
    assert found(edit, save) == ""
    assert found(edit) == "a.py:2: 'Save' has no translation."
    assert "'Stop' is stale" in found(edit, save, polib.POEntry(msgid="Stop", msgstr="停止"))
    assert "'Save' is fuzzy" in found(edit, polib.POEntry(msgid="Save", msgstr="保存", flags=["fuzzy"]))
    assert "out of order" in found(save, edit)
    assert "repeats" in found(edit, save, save)


def test_every_way_of_marking_a_message_is_extracted():
    def found(uses):
        return sorted((use.context, use.singular, use.plural) for use in uses)

    python = '_("a"); t.pgettext_lazy("c", "b"); ngettext("d", "ds", n); Message("e" "f", "efs", count=n); _(word)'
    assert found(in_python(python, "a.py")) == [("", "a", ""), ("", "d", "ds"), ("", "ef", "efs"), ("c", "b", "")]
    template = """gettext('no') {% translate "It's 5%" context "c" %} {{ x|default:_("a") }} {% figure _("b") 1 %}
        {% blocktranslate trimmed count n=n %}One "{{ x }}"{% plural %}{{ n }}\n  more{% endblocktranslate %}"""
    expected = [("", 'One "%(x)s"', "%(n)s more"), ("", "a", ""), ("", "b", ""), ("c", "It's 5%%", "")]
    assert found(in_template(template, "a.html")) == expected
    with pytest.raises(ValueError, match=r"a\.py:1: the text of Message\(\) is computed"):
        found(in_python('Message(f"{name} failed.")', "a.py"))


def test_an_update_keeps_translations_adds_new_messages_in_order_and_drops_unused_ones():
    before = catalog_of(polib.POEntry(msgid="file", msgstr="文件"), polib.POEntry(msgid="gone", msgstr="没了"))
    after = updated(before, [Use("a.py:1", "ngettext", "file", "files"), Use("a.py:2", "_", "edit")])
    assert [(entry.msgid, entry.msgid_plural, translation_of(entry)) for entry in after] == [
        ("edit", "", ""),
        ("file", "files", "文件"),
    ]
