"""What a Chinese reader gets where a sentence is put together from several messages."""

from datetime import date

import pytest
from django.utils import translation

from skillapp.config.message import punctuation, translated
from skillapp.monitoring.alerts.conditions import Measure, describe
from skillapp.monitoring.escaping import escape_mentions
from skillapp.monitoring.review.weeks import Week


@pytest.fixture(autouse=True)
def _chinese():
    with translation.override("zh-hans"):
        yield


def test_a_week_across_new_year_names_both_years():
    label = Week.of(date(2026, 12, 31)).label
    assert (label, translated(label)) == ("Dec 28, 2026 – Jan 3, 2027", "2026年12月28日至2027年1月3日")
    assert translated(Week.of(date(2026, 12, 24)).label) == "2026年12月21日至12月27日"


def test_an_alert_rule_has_its_unit_in_chinese():
    assert describe(Measure.P95_MS, 10_000, 15).split()[-2:] == ["10", "秒"]


def test_only_english_has_a_space_between_sentences():
    assert punctuation(" ") == ""
    with translation.override("en"):
        assert punctuation(" ") == " "


def test_a_notice_keeps_a_full_stop_before_a_name_and_makes_no_host_of_it():
    assert escape_mentions("或更早。days 已有示例。evil。example") == "或更早。 days 已有示例。 evil。 example"
