"""Lets Django read the console's .po files, so that no compiled copy has to be made, shipped or kept fresh."""

import gettext
import io
from pathlib import Path

from django.utils.translation import to_locale, trans_real

LOCALE = Path(__file__).resolve().parents[2] / "locale"


def po_path(language: str) -> Path:
    return LOCALE / to_locale(language) / "LC_MESSAGES" / "django.po"


class PoTranslation(trans_real.DjangoTranslation):
    """Django's translations into one language, overruled by the console's. A process makes it on first use."""

    def __init__(self, language: str, domain: str | None = None, localedirs: list[str] | None = None) -> None:
        super().__init__(language, domain, localedirs)
        if self.domain == "django" and (path := po_path(language)).is_file():
            import polib  # a console that only speaks English never needs it

            self.merge(gettext.GNUTranslations(io.BytesIO(polib.pofile(str(path), encoding="utf-8").to_binary())))


def read_po_files() -> None:
    # Django has no setting for this class, and LOCALE_PATHS finds only .mo files.
    trans_real.DjangoTranslation = PoTranslation  # type: ignore[misc]
