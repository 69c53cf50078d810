"""A channel's notices are in its own language, whoever causes them."""

import json

import pytest
from django.conf import settings
from django.utils import translation

from skillapp.calllog.storage import write_records
from skillapp.models.alerts import Channel, Delivery
from skillapp.monitoring.alerts.channels import create_channel
from skillapp.monitoring.alerts.deliveries import deliver_due
from skillapp.monitoring.alerts.evaluation import check_rules
from skillapp.monitoring.review.weekly import send_review
from skillapp.monitoring.review.weeks import read_week
from tests.calllog.records import record
from tests.console import ADMIN
from tests.monitoring.alerts.receivers import mail_server, receiving
from tests.pages import form_values
from tests.translations.pseudo_locale import LANGUAGE, is_translated, pseudo, pseudo_locale


@pytest.fixture(autouse=True)
def failing(console, tmp_path):
    console.publish()
    write_records(record("echo", outcome) for outcome in ["fault", "ok"] * 60)
    with pseudo_locale(tmp_path / "locale"):
        yield


def test_alerts_and_the_review_follow_the_channel_and_a_webhooks_fields_do_not():
    with receiving() as english, receiving() as chinese, mail_server() as mailbox:
        terms = [
            english.terms("webhook"),
            chinese.terms("webhook", name="chinese", language="zh-CN"),
            mailbox.terms(language="zh"),
        ]
        channels = [create_channel(each, actor=ADMIN)[0].pk for each in terms]
        with translation.override(LANGUAGE):  # as when a page causes them
            check_rules()
            send_review(read_week("this"), channels, actor=ADMIN)
            for _ in range(Delivery.objects.count()):
                deliver_due()

    assert [request.json["type"] for request in chinese.requests] == ["alert.firing", "review.weekly"]
    for plain, translated in zip(english.requests, chinese.requests, strict=True):
        assert not is_translated(plain.body.decode())
        assert is_translated(translated.json["text"])
        assert not any(word in translated.json["text"] for word in ("calls", "Calls", "failed", "Owner", "review"))
        assert translated.json["data"] == plain.json["data"]
    [(_, alert), (_, review)] = mailbox.mails
    assert pseudo("Firing") in alert["Subject"]
    [attached] = review.iter_attachments()
    assert '<html lang="zh-hans">' in attached.get_content()
    assert pseudo("What to fix") in attached.get_content()


def test_the_page_the_api_and_a_configuration_file_set_it(console, tmp_path):
    pages, api = console.pages(), console.api()
    pages.cookies[settings.LANGUAGE_COOKIE_NAME] = LANGUAGE
    form = form_values(pages.get("/alerts/channels/new/slack/"))
    pages.post("/alerts/channels/new/slack/", form | {"name": "ops", "url": "http://127.0.0.1:9/hook"})
    channel = Channel.objects.get()
    assert channel.language == LANGUAGE

    exported = console.command("config", "export").stdout
    assert "language: zh-hans" in exported
    assert api.patch(f"/alerts/channels/{channel.pk}", json={"language": "fr"}).status_code == 422
    assert api.patch(f"/alerts/channels/{channel.pk}", json={"alerts": False}).json()["language"] == LANGUAGE
    assert api.patch(f"/alerts/channels/{channel.pk}", json={"language": "en"}).json()["language"] == "en"
    (file := tmp_path / "console.yaml").write_text(exported)
    assert console.command("apply", file).returncode == 0
    assert Channel.objects.get().language == LANGUAGE


def test_the_reviews_files_follow_the_page_or_the_language_asked_for_but_json_is_english(console):
    pages, api = console.pages(), console.api()
    pages.cookies[settings.LANGUAGE_COOKIE_NAME] = LANGUAGE
    for format in ("html", "md", "csv"):
        asked = api.get("/reviews/this/file", params={"format": format, "language": "zh-CN"})
        for text in (asked.text, pages.get(f"/review/report.{format}?week=this").text):
            assert pseudo("failed or timed out") in text, format
            assert "failed or timed out" not in text, format
    assert "success_rate" in asked.text
    assert not is_translated(json.dumps(pages.get("/review/report.json?week=this").json()))
    assert api.get("/reviews/this/file", params={"format": "json", "language": "zh"}).status_code == 422
