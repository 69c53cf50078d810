import subprocess
import sys

from django.utils import translation

from skillapp.config.message import Message, translated


def test_chinese_comes_from_the_po_file_over_djangos_own_and_english_is_unchanged():
    with translation.override("zh-hans"):
        assert translation.gettext("Skills") == "技能"
        assert translation.gettext("This field is required.") == "这个字段是必填项。"
    assert translation.gettext("Skills") == "Skills"


def test_a_console_that_speaks_english_reads_no_catalog():
    script = (
        "import sys, django; django.setup(); from django.utils import translation as t\n"
        "for language in ('en', 'zh-hans'): t.activate(language); t.gettext('Skills'); print('polib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


def test_a_space_stands_beside_latin_text_and_not_between_chinese_parts():
    def wrong(expected, got):
        subject = Message("The result")
        return translated(
            Message("{subject} must be {expected}, but is {got}.", subject=subject, expected=expected, got=got)
        )

    with translation.override("zh-hans"):
        assert wrong(Message("a string"), Message("the number {value}", value=5)) == "结果必须是字符串，实际为数字 5。"
        assert wrong(Message("a URL"), "用户 原话") == "结果必须是 URL，实际为 用户 原话。"
