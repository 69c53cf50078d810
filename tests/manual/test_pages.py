"""The manual as the console shows it, and the links of the files beside it. MkDocs checks its own build in CI."""

import html
import re
from types import SimpleNamespace
from urllib.parse import unquote, urldefrag, urljoin

import pytest

from skillapp.config.paths import MANUAL
from skillapp.web.manual.pages import manual_files, read_page
from skillapp.web.ui.guides import guide_of
from skillapp.web.urls import urlpatterns

ROOT = MANUAL.parent


def dead_links(files):
    """The console renders Markdown and names anchors as GitHub does, so this holds in both."""
    for file in files:
        for link in map(html.unescape, re.findall(r'(?:href|src)="([^":]*)"', read_page(file).html)):
            path, anchor = map(unquote, urldefrag(link))
            names = (file.parent / path, file.parent / f"{path}.md") if path else (file,)
            target = next((name for name in names if name.is_file()), None)
            if target is None or (anchor and f'id="{anchor}"' not in read_page(target).html):
                yield f"{file.name}: {link}"


def test_no_link_or_anchor_is_dead():
    assert list(dead_links([*ROOT.glob("*.md"), *MANUAL.rglob("*.md")])) == []


def test_each_kind_of_dead_link_is_noticed(tmp_path):
    links = "[a](a.md#the-ask-step) [b](#步骤) [c](https://example.com/c.md) [d](d.md) [e](a.md#e) ![f](f.png)"
    (tmp_path / "a.md").write_text(f"# A\n\n## The `ask` step\n\n## 步骤\n\n{links}", encoding="utf-8")
    assert list(dead_links([tmp_path / "a.md"])) == ["a.md: d", "a.md: a#e", "a.md: f.png"]


def test_each_page_of_the_console_has_a_guide_that_exists():
    pages = [each for each in urlpatterns if getattr(each.callback, "right", None)]
    guides = {str(each.pattern): guide_of(SimpleNamespace(func=each.callback, url_name=each.name)) for each in pages}
    assert len(guides) > 100
    assert {page: guide for page, guide in guides.items() if guide not in manual_files()} == {}


def test_a_page_leads_to_its_guide_whose_links_and_pictures_work(console):
    reader = console.pages(console.member("reader", billing="viewer"))
    assert re.findall(r'href="(/manual/[^"]*)"', reader.get("/releases/").text) == ["/manual/guides/release"]
    for address in ("/manual/", "/manual/guides/release", "/manual/tutorial.zh-CN"):
        article = re.search("<article.*</article>", reader.get(address).text, re.DOTALL)[0]
        links = {urldefrag(urljoin(address, link)).url for link in re.findall(r'(?:href|src)="([^":]*)"', article)}
        assert {reader.get(link).status_code for link in links} == {200}
    assert reader.get("/manual/images/home.png")["Content-Type"] == "image/png"
    assert "Made from the code" not in reader.get("/manual/reference/limits").text
    assert {reader.get(f"/manual/{path}").status_code for path in ("nothing", "guides", "../README")} == {404}


@pytest.mark.parametrize("name", ["README", "docs/tutorial"])
def test_a_translation_gives_the_same_commands(name):
    def commands(file):
        blocks = re.findall(r"```\w+\n(.*?)```", file.read_text(encoding="utf-8").split("## Development")[0], re.DOTALL)
        return [re.sub(r"  +# .*", "", block) for block in blocks]

    assert commands(ROOT / f"{name}.zh-CN.md") == commands(ROOT / f"{name}.md") != []
