from playwright.sync_api import expect

from tests.browser.chromium import accessibility_problems, overflow


def test_the_playground_follows_a_call_that_a_colleague_approves_on_a_phone(console, page, open_page):
    console.publish("refund", approval=True)
    page.goto("/playground/?skill=refund")
    page.get_by_label("text", exact=True).fill("x" * 3000 + "\u202e")
    for cancels in (True, False):
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#result")).to_contain_text("Waits for approval")
        if cancels:
            page.locator("#result").get_by_role("button", name="Cancel").click()
            expect(page.locator("#result")).to_contain_text("CALL_CANCELLED")
    phone = open_page("operator", width=390)
    phone.goto("/approvals/")
    assert not overflow(phone)
    phone.locator(".approval-row").click()
    expect(phone.locator("dd mark")).to_have_text("‹U+202E›")
    assert not overflow(phone)
    assert not accessibility_problems(phone)
    phone.get_by_role("textbox", name="Reason").fill("Looks right.")
    phone.get_by_role("button", name="Approve").click()
    expect(phone.locator("main")).to_contain_text("No call waits")
    expect(page.locator("#result")).to_contain_text("Looks right.")
    expect(page.locator("#result")).to_contain_text("Time in the skill")
