"""What is stored where there is no reader is translated when a page shows it."""

import pytest
from django.db import connection
from django.utils.html import escape

from skillapp.config.message import Message
from skillapp.monitoring.alerts.channels import create_channel
from skillapp.monitoring.alerts.deliveries import deliver_due
from skillapp.monitoring.alerts.evaluation import check_rules
from skillapp.monitoring.review.review import acknowledge, review_week
from skillapp.monitoring.review.weeks import read_week
from skillapp.releases.rollouts import abort_rollout, change_rollout, pause_rollout
from tests.console import ADMIN
from tests.monitoring.alerts.receivers import TOKEN, receiving
from tests.releases.scene import judged, log, publish_two, start

VERDICT = "««1.1.0 failed 4 of 4 calls while 1.0.0 failed 0 of 30».»"


class Bracketed:
    def gettext(self, template):
        return f"«{template}»"

    def ngettext(self, singular, plural, count):
        return f"«{plural}»"


@pytest.fixture
def translate(monkeypatch):
    return lambda: monkeypatch.setattr(Message, "translations", Bracketed())


@pytest.fixture
def worse(console):
    publish_two(console)
    start()
    log("stable", 30)
    log("canary", 4, "fault")
    return judged()


def missing(console, path, *sentences):
    page = console.pages("operator").get(path).text
    return [sentence for sentence in sentences if escape(sentence) not in page]


def test_a_releases_verdict_and_timeline_are_translated_on_pages_and_english_in_the_api(console, worse, translate):
    change_rollout("echo", {"percent": 25, "min_calls": 40}, actor=ADMIN)
    pause_rollout("echo", actor=ADMIN, reason="Wait {here}.")
    abort_rollout("echo", actor=ADMIN)
    translate()

    ended = f"«Aborted by {ADMIN.name}.»"
    timeline = [
        "«Manual release of 1.1.0 started at 10%.»",
        "«Judged worse than stable.»",
        "«Raised to 25%.»",
        "«Set «min calls to 40».»",
        "«Paused at 25%.»",
        "«1.1.0 was withdrawn.»",
    ]
    assert missing(console, f"/releases/{worse.pk}/", VERDICT, ended, "Wait {here}.", *timeline) == []
    assert missing(console, "/releases/", ended) == missing(console, "/", ended) == []
    late = console.pages("operator").post(f"/releases/{worse.pk}/operate/", {"action": "abort"}, follow=True)
    assert "«The release of echo 1.1.0 was already aborted.»" in late.text
    shown = console.api("viewer").get("/skills/echo/rollout").json()
    assert shown["end_reason"] == ended.strip("«»")
    assert [event["text"] for event in shown["timeline"]] == [
        text.replace("«", "").replace("»", "") for text in timeline
    ]


def test_a_reason_that_was_stored_as_plain_text_stays_as_it_is(console, worse, translate):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE skillapp_rolloutevent SET text = %s", ["Raised to {5}%."])
    translate()
    assert "Raised to {5}%." in console.pages("viewer").get(f"/releases/{worse.pk}/").text


def test_alerts_delivery_errors_and_findings_are_translated_without_showing_a_token(console, worse, translate):
    with receiving() as receiver:
        create_channel(receiver.terms("slack"), actor=ADMIN)
        receiver.replies.append((200, f"No such\nhook {TOKEN} " + "x" * 400))
        check_rules()
        deliver_due()
    week = read_week("this")
    [finding] = [each for each in review_week(week, actor=ADMIN).findings if each.topic.kind == "release"]
    stored = acknowledge(week, finding.topic.id, "", actor=ADMIN)
    translate()

    assert missing(console, "/alerts/", VERDICT, "«The release of 1.1.0 is still running at 10%.»") == []
    error = "«The reply is not one that this service gives. Check the address. It was: No such hook … xxx"
    assert missing(console, "/alerts/deliveries/", "«Firing: «A release is worse» (echo)»", error) == []
    with connection.cursor() as cursor:
        cursor.execute("SELECT attempts FROM skillapp_delivery")
        assert TOKEN not in str(cursor.fetchall())
    evidence = "«1.1.0 is worse than 1.0.0, and still took calls.»"
    assert missing(console, "/review/?week=this", evidence, VERDICT, "«Abort the release.»") == []
    stored.refresh_from_db()
    assert evidence in stored.evidence.__html__()
    assert "«" not in console.api("viewer").get("/reviews/this").text
