"""Sign-in through a real OpenID provider, in Chromium."""

import re

from playwright.sync_api import expect

from tests.access.oidc.providers import provider, provider_process  # noqa: F401
from tests.browser.chromium import accessibility_problems, collect_errors


def test_a_first_sign_in_a_new_key_a_lost_group_and_a_provider_that_is_down(provider, console, open_page, browser):  # noqa: F811
    console.team("billing")
    admin, page = open_page("admin"), browser.new_page(base_url=console.url)
    errors = collect_errors(page)
    provider.register(console.url)

    def sign_in():
        page.context.clear_cookies()
        page.goto("/skills/?q=refund")
        page.get_by_role("link", name="Sign in with single sign-on").click()
        page.get_by_label("Subject").fill("s1")
        page.get_by_role("button", name="Authorize").click()

    admin.goto("/users/")
    admin.get_by_role("link", name="Group map").first.click()
    admin.get_by_role("link", name="Map a group").click()
    admin.get_by_label("Group", exact=True).fill("billing-staff")
    admin.get_by_role("radio", name=re.compile("^Operator")).check()
    admin.get_by_label("The role holds for").select_option("billing")
    assert accessibility_problems(admin) == []
    admin.get_by_role("button", name="Save").click()
    expect(admin.get_by_role("row", name="billing-staff")).to_contain_text("Operator in billing")

    provider.person("s1", preferred_username="ana", groups=["billing-staff"])
    sign_in()
    expect(page).to_have_url("/skills/?q=refund")
    provider.use_key("second")
    sign_in()
    expect(page).to_have_url("/skills/?q=refund")

    provider.person("s1", groups=["sales"])
    sign_in()
    expect(page.get_by_text("None of your groups has a role in this console. Your groups are: sales.")).to_be_visible()

    provider.stop()
    page.get_by_role("link", name="Try again").click()
    expect(page.get_by_text("The identity provider cannot be used just now.")).to_be_visible()
    assert accessibility_problems(page) == []
    assert console.api("agent").get("/skills").status_code == 200
    provider.start()
    provider.person("s1", groups=["billing-staff"])
    page.get_by_role("link", name="Try again").click()
    expect(page).to_have_url("/skills/?q=refund")

    admin.get_by_role("link", name="billing-staff").click()
    admin.get_by_role("radio", name=re.compile("^Viewer")).check()
    admin.get_by_role("button", name="Save").click()
    expect(admin.get_by_role("row", name="billing-staff")).to_contain_text("Viewer in billing")
    admin.get_by_role("button", name="Remove this entry").click()
    admin.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(admin.get_by_text("No group has a role")).to_be_visible()
    assert page.goto("/skills/").status == 403
    assert [error for error in errors if "status of 503" not in error] == []
