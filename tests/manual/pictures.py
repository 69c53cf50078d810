"""Takes the tutorial's pictures, in both languages, while following it: `python -m tests.manual.pictures`."""

import io
import os
import shlex
import sys
import tempfile
from pathlib import Path

import django
from PIL import Image
from playwright.sync_api import sync_playwright

from skillapp.config.paths import MANUAL
from tests.browser import chromium

LOCALES = {"": "en-US", ".zh-CN": "zh-CN"}
# After the step that begins so: the picture's name, its height, the page to open and the link to follow there.
PICTURES = {
    "ask ": ("call", 720, "/calls/?outcome=fault", "main tr[data-href] a"),
    "skill-console rollout status": ("release", 745, "/skills/get_price/release/", None),
    "for n in": ("review", 610, "/review/?week=this", None),
}


def photograph(page, url, link, height, file):
    page.goto(url)
    if link:
        page.goto(page.locator(link).first.evaluate("link => link.href"))
    chromium.wait_for_charts(page)
    picture = Image.open(io.BytesIO(page.screenshot(clip=page.locator("main").bounding_box() | {"height": height})))
    picture.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(file, optimize=True)


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ["LOGNAME"] = "you"  # the pages name whoever ran a command
    django.setup()
    from tests.console import PASSWORD
    from tests.manual.tutorial import following

    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        command = Path(home, "skill-console")  # this checkout's, whatever is installed
        checkout, python = shlex.quote(str(MANUAL.parent)), shlex.quote(sys.executable)
        command.write_text(f'#!/bin/sh\nPYTHONPATH={checkout} exec {python} -m skillapp.cli "$@"\n')
        command.chmod(0o700)
        browser = playwright.chromium.launch(executable_path=chromium.find_chromium())
        window = {"viewport": {"width": 1240, "height": 900}, "reduced_motion": "reduce"}
        pages = {suffix: browser.new_page(locale=locale, **window) for suffix, locale in LOCALES.items()}
        with following(home, f"{home}{os.pathsep}{os.environ['PATH']}") as reader:
            pages[""].goto(reader.setup_link)
            for name, value in {"username": "admin", "password": PASSWORD, "again": PASSWORD}.items():
                pages[""].fill(f"[name={name}]", value)
            pages[""].click("button.primary")
            pages[""].wait_for_selector(".shell")
            chromium.sign_in(pages[".zh-CN"], reader.url, "admin", PASSWORD)
            for commands in reader.steps():
                for name, height, path, link in (
                    each for start, each in PICTURES.items() if commands.startswith(start)
                ):
                    for suffix, page in pages.items():
                        file = MANUAL / "images" / "tutorial" / f"{name}{suffix}.png"
                        photograph(page, reader.url + path, link, height, file)


if __name__ == "__main__":
    main()
