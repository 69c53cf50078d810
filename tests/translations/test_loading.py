import subprocess
import sys
from datetime import UTC, datetime

from django.contrib.auth.password_validation import MinimumLengthValidator
from django.utils import translation
from django.utils.timesince import timesince

from skillapp.config.message import Message, translated


def test_chinese_comes_from_the_po_file_over_djangos_own_and_english_is_unchanged():
    with translation.override("zh-hans"):
        assert translation.gettext("Skills") == "技能"
        assert translation.gettext("Enter a valid URL.") == "输入一个有效的 URL。"  # Django's own
        assert timesince(datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 4, tzinfo=UTC)) == "3\xa0天"
        assert MinimumLengthValidator().get_error_message() == "密码太短，至少需要 8 个字符。"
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
