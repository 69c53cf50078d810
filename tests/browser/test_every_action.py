"""Every form and action, under a double click, an ended session, a stale page, and an error that is then corrected.

They are found by following the links from Home. A page that the scene does not lead to fails here until it does.
SKILL_CONSOLE_TEST_ACTIONS, a regular expression, chooses some of them by their words, route or page.
"""

import os
import re

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import Error as BrowserError

from skillapp.models.access import AuditEntry
from tests.browser.crawler import crawl, page_routes, route_of
from tests.browser.scene import STARTS, one_of_everything, variants_of
from tests.browser.tab import TYPED, Tab

UNREACHED = {
    "playground/follow/<str:call_id>/": "Only the answer to a run leads to it. test_approvals.py follows one.",
    "editor/merge/": "It is offered only in the answer to a draft, which test_governance.py types.",
    "files/<str:file_id>/": "It is a download, which test_files.py follows.",
    "group-map/": "It needs an identity provider, which test_sign_in.py starts.",
    "group-map/entry/": "It needs an identity provider.",
    "group-map/remove/": "It needs an identity provider.",
}
WRONG_TEXT, WRONG_NUMBER = "{?" * 1100, "-0.5"


@pytest.fixture
def scene(console, monkeypatch, tmp_path):
    with one_of_everything(console, monkeypatch, tmp_path) as built:
        yield built


class Trial:
    """One action in two tabs. Each check yields what it finds wrong."""

    def __init__(self, scene, mine, theirs):
        self.scene, self.mine, self.theirs = scene, mine, theirs
        self._cookies = mine.page.context.cookies()
        self._signed_out_of = set()

    def problems(self, action):
        self._start_over()
        self.theirs.open(action).fill()
        changes, saves = self.mine.open(action).fill(), self.mine.saves()
        if (form := (action.page, action.target)) not in self._signed_out_of:
            self._signed_out_of.add(form)
            yield from self._ended_session()
            self.mine.fill(changes)
        yield from self._double_click(changes)
        stored = self._stored(changes) if saves else {}
        yield from self._same_action_on_a_stale_page()
        if saves:
            yield from self._error_and_correction(stored)
        if len(stored) > 1:
            yield from self._other_field_on_a_stale_page(changes, stored)

    def _ended_session(self):
        path = self.mine.path
        self.mine.hold()
        self.theirs.hold()
        Session.objects.all().delete()
        before = self.scene.rows()
        self.mine.press()
        assert self.mine.path == "/sign-in/", "ended session: the person is not asked to sign in"
        if changed := [table for table, rows in self.scene.rows().items() if rows != before[table]]:
            yield f"ended session: {changed} changed"
        if "nothing was done" not in self.mine.sign_in():
            yield "ended session: the person is not told that nothing was done"
        assert self.mine.path == path, f"ended session: signing in leads to {self.mine.path}"
        self.theirs.hold(on=False)

    def _double_click(self, changes):
        last = _last_audited()
        seen = self.mine.press(clicks=2)
        if len(seen.sent) != 1 and not seen.repeatable:
            yield f"double click: it was sent {len(seen.sent)} times"
        yield from _unseen("double click", seen)
        if seen.refused:
            yield f"double click: it was refused ({seen.refusal}), so the scene lacks what it needs"
        self.scene.rows()
        reasons = list(AuditEntry.objects.filter(pk__gt=last).values_list("reason", flat=True))
        reason = seen.reason or changes.get("reason", "")
        if reasons and not any(reason in each for each in reasons):
            yield "double click: the reason is not in the audit log"

    def _same_action_on_a_stale_page(self):
        first = AuditEntry.objects.latest("pk")
        yield from _unseen("stale page", self.theirs.press())
        later = AuditEntry.objects.filter(pk__gt=first.pk, subject=first.subject)
        if first.before != first.after and any(entry.after and entry.after == first.before for entry in later):
            yield "stale page: it undid what the colleague did"

    def _error_and_correction(self, stored):
        """The first field that refuses nonsense gets the error. A form that takes anything has none to show."""
        for place in range(3):
            self._start_over()
            changes = self.mine.open(self.mine.action).fill()
            typed = [field for field in self.mine.fields() if field.type in TYPED and field.type != "password"]
            if place == len(typed):
                return
            field = sorted(typed, key=lambda each: (each.type != "number", not each.required))[place]
            self.mine.enter({field.key: WRONG_NUMBER if field.type == "number" else WRONG_TEXT})
            entered = self.mine.values()
            if (seen := self.mine.press()).refused:
                yield from self._correction(field, entered, seen)
                yield from self._unsaved("correction", stored, changes)
                return
            if place == len(typed) - 1:
                return

    def _correction(self, field, entered, seen):
        if field.name not in seen.marked:
            yield f"error: it is not at the field {field.name} ({seen.refusal[:200]})"
        if not seen.error_in_view:
            yield "error: it is not in view"
        assert self.mine.reach(), "error: the form is gone"
        kept = self.mine.values()
        if lost := [key for key, value in entered.items() if kept.get(key) != value]:
            yield f"error: what was typed in {lost} is lost"
        self.mine.enter({field.key: field.value})
        corrected = self.mine.press()
        yield from _unseen("correction", corrected)
        if corrected.refused:
            yield f"correction: it was refused ({corrected.refusal[:200]})"

    def _other_field_on_a_stale_page(self, changes, stored):
        self._start_over()
        their_key, *my_keys = stored
        for tab, keys in [(self.theirs, [their_key]), (self.mine, my_keys)]:
            tab.open(tab.action).reach()
            tab.enter({key: changes[key] for key in keys})
        self.theirs.press()
        yield from _unseen("two people", self.mine.press())
        yield from self._unsaved("two people", stored, changes)

    def _stored(self, changes):
        """The changes that the form shows when it is opened again. A form that only adds something shows none."""
        shown = self.mine.values() if self.mine.open(self.mine.action).reach() else {}
        return [key for key, value in changes.items() if shown.get(key) == value]

    def _unsaved(self, check, stored, changes):
        if stored and (lost := set(stored) - set(self._stored(changes))):
            yield f"{check}: the change to {sorted(lost)} is not saved"

    def _start_over(self):
        self.mine.hold()
        self.theirs.hold()
        self.scene.restore()
        self.mine.page.context.add_cookies(self._cookies)


def _last_audited():
    return AuditEntry.objects.latest("pk").pk


def _unseen(check, seen):
    if max(seen.sent, default=0) >= 500 or (seen.error_page and not seen.said):
        yield f"{check}: it ends in an error page ({seen.sent})"
    elif not seen.visible:
        yield f"{check}: no result or refusal is in view"


def problems_of(trial, action):
    try:
        yield from trial.problems(action)
    except (AssertionError, BrowserError) as error:
        yield str(error).partition("\n")[0]


@pytest.mark.timeout(3600)
def test_no_action_is_dropped_repeated_or_lost(scene, console, page, subtests):
    """This is one test, because the scene and the crawl cost as much as a dozen actions."""
    reached, actions = crawl(console.pages(), *STARTS)
    actions += variants_of(actions)
    reached |= {route_of(action.target) for action in actions}
    with subtests.test("The scene leads to every page and action"):
        assert page_routes() - reached == UNREACHED.keys()
    scene.save()
    trial = Trial(scene, Tab(page, scene), Tab(page.context.new_page(), scene))
    wanted = re.compile(os.environ.get("SKILL_CONSOLE_TEST_ACTIONS", ""))
    chosen = [action for action in actions if wanted.search(f"{action} on {action.page}")]
    assert chosen
    for action in chosen:
        with subtests.test(f"{action} on {action.page}"):
            if problems := list(problems_of(trial, action)):
                pytest.fail("\n".join(problems), pytrace=False)
