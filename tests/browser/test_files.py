from playwright.sync_api import expect

from skillapp.config import paths

SHOP = paths.SAMPLES / "shop"


def test_the_chart_sample_is_previewed_in_the_playground_and_downloaded_from_its_call(console, page):
    names = ("draw_spending_chart.py", "bar_chart.py", "sample_orders.py")
    console.publish_files({name: (SHOP / name).read_bytes() for name in names})
    chart = page.get_by_role("img", name="spending-by-category.png")
    page.goto("/playground/?skill=draw_spending_chart")
    page.get_by_role("button", name="Run").click()
    expect(chart).to_have_js_property("naturalWidth", 720, timeout=30_000)
    page.get_by_role("link", name="Open in the log").click()
    expect(page.get_by_role("heading", name="A call to draw_spending_chart")).to_be_visible()
    expect(chart).to_have_js_property("naturalWidth", 720, timeout=30_000)
    with page.expect_download() as started:
        page.get_by_role("link", name="Download spending-by-category.png").click()
    assert started.value.suggested_filename == "spending-by-category.png"
    assert started.value.path().read_bytes().startswith(b"\x89PNG")
