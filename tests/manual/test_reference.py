import pytest

from tests.manual.reference import FOLDER, PAGES


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_says_what_the_code_says(name):
    stored = (FOLDER / name).read_text(encoding="utf-8")
    assert stored == PAGES[name](), "Run `python -m tests.manual.reference`, and commit the pages."
