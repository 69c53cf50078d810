from playwright.sync_api import expect

from tests.browser.chromium import accessibility_problems, overflow
from tests.calls.waiting.test_samples import publish_samples
from tests.console import eventually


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


def test_the_refund_and_the_report_samples_run_in_the_playground(console, page):
    publish_samples(console)
    operator, result = console.api("operator"), page.locator("#result")
    page.goto("/playground/?skill=issue_refund")
    page.get_by_label("order_id", exact=True).fill("0026120009")
    page.get_by_label("amount", exact=True).fill("129")
    page.get_by_role("button", name="Run").click()
    expect(result).to_contain_text("Waits for approval", timeout=30_000)
    operator.post(f"/calls/{operator.get('/approvals').json()['items'][0]['call_id']}/approve").raise_for_status()
    expect(result).to_contain_text("no money moves", timeout=30_000)
    page.goto("/playground/?skill=build_sales_report")
    page.get_by_label("seconds", exact=True).fill("600")
    page.get_by_role("button", name="Run").click()
    eventually(lambda: console.run_job("background-calls") or "Adding up order" in result.inner_text())
    result.get_by_role("button", name="Cancel").click()
    expect(result).to_contain_text("CALL_CANCELLED", timeout=30_000)
    page.get_by_label("seconds", exact=True).fill("0")
    page.get_by_role("button", name="Run").click()
    expect(result).to_contain_text("paid_orders", timeout=30_000)
