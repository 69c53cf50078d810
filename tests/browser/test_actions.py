"""Sending, confirming and editing, while a refresh, a colleague or an ended session interferes."""

from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from skillapp.access.policy_store import read_policy
from skillapp.catalog.lookup import get_skill
from skillapp.models.access import ApiKey, AuditEntry
from skillapp.releases.rollouts import abort_rollout, change_rollout
from tests.console import ADMIN, PASSWORD
from tests.releases.scene import judged, log, publish_two, release, start


def open_release(console, page, **settings):
    publish_two(console)
    page.goto(f"/releases/{start(**{'auto': False} | settings).pk}/")


def press(page, name):
    page.locator("main").get_by_role("button", name=name, exact=True).click()


def agree(page, reason=""):
    page.locator("#confirm-reason").fill(reason)
    page.locator("#confirm [value=yes]").click()


def make_worse(page):
    log("stable", 30)
    log("canary", 20, "fault")
    assert judged().running
    expect(page.locator("#release-controls .primary")).to_have_text("Abort")


def sign_in_again(page):
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").dblclick()
    expect(page.locator("#messages")).to_contain_text("nothing was done")


def test_an_abort_is_done_although_a_refresh_replaced_its_button_under_the_dialog(console, page):
    open_release(console, page)
    press(page, "Abort")
    make_worse(page)
    agree(page, "It crashes.")
    expect(page.locator("#messages")).to_contain_text("1.1.0 is withdrawn")
    assert (release().state, release().end_reason) == ("aborted", "It crashes.")


def test_a_person_is_asked_again_when_what_would_follow_changed_while_they_read(console, page):
    open_release(console, page)
    press(page, "Promote")
    expect(page.locator("#confirm")).to_contain_text("not been judged healthy yet")
    make_worse(page)
    agree(page, "Looks fine.")
    expect(page.locator("#confirm")).to_contain_text("judged worse than stable")
    expect(page.locator("#confirm-reason")).to_have_value("Looks fine.")
    assert release().running
    agree(page, "Still fine.")
    expect(page.locator("#messages")).to_contain_text("1.1.0 is now the stable version")


def test_an_action_that_a_colleague_forestalled_says_so_on_a_fresh_page(console, page):
    open_release(console, page)
    press(page, "Promote")
    expect(page.locator("#confirm")).to_be_visible()
    abort_rollout("echo", actor=ADMIN)
    agree(page)
    expect(page.locator("#messages")).to_contain_text("was already aborted")
    assert get_skill("echo").stable.number == "1.0.0"


def test_the_change_dialog_opens_on_the_present_share_and_keeps_wrong_input(console, page):
    open_release(console, page, percent=10)
    change_rollout("echo", {"percent": 25}, actor=ADMIN)
    press(page, "Change")
    share, steps = page.get_by_label("Share, in percent"), page.get_by_label("Steps, in percent")
    expect(share).to_have_value("25")
    share.fill("10")
    steps.fill("60, 40")
    press(page, "Save")
    expect(steps).to_have_attribute("aria-invalid", "true")
    expect(steps).to_be_focused()
    expect(steps).to_have_value("60, 40")

    steps.fill("40, 60")
    change_rollout("echo", {"percent": 50, "min_calls": 77}, actor=ADMIN)
    press(page, "Save")
    expect(page.locator("#change-release .errorlist")).to_contain_text("changed to “50”")
    press(page, "Save")
    expect(page.locator("#messages")).to_contain_text("The release is changed")
    assert (release().percent, release().steps, release().criteria["min_calls"]) == (10, [40, 60], 77)


def test_a_gate_that_was_ticked_before_an_error_is_saved_after_the_correction(open_page):
    page = open_page("admin", 390)
    page.goto("/settings/")
    page.get_by_label("Error paths", exact=True).check()
    hosts = page.get_by_label("Hosts that outgoing requests may go to")
    hosts.fill("https://bad/")
    press(page, "Save")
    expect(hosts).to_have_attribute("aria-invalid", "true")
    expect(hosts).to_be_in_viewport()
    hosts.fill("api.example.com")
    press(page, "Save")
    expect(page.get_by_text("The settings are saved.").last).to_be_in_viewport()
    assert (read_policy().required_gates, read_policy().allowed_hosts) == (("errors",), ("api.example.com",))


def test_after_an_ended_session_the_page_is_back_with_what_was_typed(console, page):
    console.publish()
    page.goto("/skills/echo/settings/")
    page.get_by_label("Owner").fill("Platform")
    Session.objects.all().delete()
    press(page, "Save")
    sign_in_again(page)
    expect(page.get_by_label("Owner")).to_have_value("Platform")
    assert get_skill("echo").owner == ""
    press(page, "Save")
    expect(page.locator("#messages")).to_contain_text("saved")
    assert get_skill("echo").owner == "Platform"


def test_a_reason_outlasts_a_session_that_ends_under_the_dialog(console, page):
    open_release(console, page)
    page.route("**/live/*", lambda route: route.fulfill(status=204))
    press(page, "Abort")
    expect(page.locator("#confirm")).to_be_visible()
    page.context.clear_cookies()
    agree(page, "It crashes.")
    sign_in_again(page)
    assert release().running
    press(page, "Abort")
    expect(page.locator("#confirm-reason")).to_have_value("It crashes.")


def test_a_click_before_the_scripts_have_loaded_still_asks(console, page):
    publish_two(console)
    waiting = []
    page.route("**/actions*.js", lambda route: waiting.append(route), times=1)
    page.goto(f"/releases/{start(auto=False).pk}/", wait_until="commit")
    page.locator("main").get_by_role("button", name="Abort", exact=True).dblclick()
    waiting.pop().continue_()
    expect(page.locator("#confirm")).to_be_visible()
    assert release().running
    agree(page)
    expect(page.locator("#messages")).to_contain_text("1.1.0 is withdrawn")


def test_a_page_still_works_after_signing_in_again_in_another_tab(console, page):
    console.publish()
    page.goto("/skills/echo/settings/")
    page.context.clear_cookies()
    other = page.context.new_page()
    other.goto("/skills/")
    other.get_by_label("Username").fill("admin")
    other.get_by_label("Password").fill(PASSWORD)
    other.keyboard.press("Enter")
    other.wait_for_url("**/skills/")
    page.get_by_label("Owner").fill("Platform")
    press(page, "Save")
    expect(page.locator("#messages")).to_contain_text("saved")


def test_a_result_that_is_shown_once_is_made_once_and_reloading_posts_nothing(page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.goto("/keys/new/")
    page.get_by_label("Name", exact=True).fill("shop")
    page.locator("main form .primary").dblclick(delay=60)
    expect(page.locator("main")).to_contain_text("skc_")
    page.reload()
    assert (len(posts), ApiKey.objects.count()) == (1, 1)


def test_a_form_that_gets_no_answer_keeps_its_input_and_can_be_sent_again(console, browser):
    console.publish()
    session = console.pages().cookies["skill_console_session"]
    with browser.new_context(base_url=console.url) as context:  # the failed request is an error in its log
        context.add_cookies([{"name": session.key, "value": session.value, "url": console.url}])
        page = context.new_page()
        page.goto("/skills/echo/settings/")
        page.get_by_label("Owner").fill("Platform")
        page.route("**/settings/", lambda route: route.abort(), times=1)
        press(page, "Save")
        expect(page.locator("main [role=alert]")).to_contain_text("No answer came")
        press(page, "Save")
        expect(page.locator("#messages")).to_contain_text("saved")
    assert AuditEntry.objects.filter(action="skill.configure").count() == 1
