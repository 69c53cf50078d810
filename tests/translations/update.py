"""Brings the Chinese catalog up to date with the source, and lists what is left to translate.

Run `python -m tests.translations.update`. It needs no gettext programs.
"""

import polib

from skillapp.web.ui.translations import po_path
from tests.translations.extraction import Use, all_uses

CATALOG = po_path("zh-hans")
Key = tuple[str, str]


def read_catalog() -> polib.POFile:
    return polib.pofile(str(CATALOG), encoding="utf-8", wrapwidth=0)


def key_of(entry: polib.POEntry) -> Key:
    return entry.msgid, entry.msgctxt or ""


def translation_of(entry: polib.POEntry) -> str:
    """Chinese has one plural form."""
    return entry.msgstr_plural.get(0, "") if entry.msgid_plural else entry.msgstr


def by_key(uses: list[Use]) -> dict[Key, list[Use]]:
    grouped: dict[Key, list[Use]] = {}
    for use in uses:
        grouped.setdefault((use.singular, use.context), []).append(use)
    return grouped


def updated(catalog: polib.POFile, uses: list[Use]) -> polib.POFile:
    """Returns one entry for each message. They are sorted and name no file, so that two people's changes merge."""
    known = {key_of(entry): entry for entry in catalog if translation_of(entry)}
    result = polib.POFile(wrapwidth=0)
    result.header, result.metadata = catalog.header, catalog.metadata
    for key, same in sorted(by_key(uses).items()):
        old = known.get(key, polib.POEntry())
        plural, text = max(use.plural for use in same), translation_of(old)
        forms = {"msgid_plural": plural, "msgstr_plural": {0: text}} if plural else {"msgstr": text}
        result.append(
            polib.POEntry(msgid=key[0], msgctxt=key[1] or None, tcomment=old.tcomment, flags=old.flags, **forms)
        )
    return result


def main() -> None:
    uses, before = all_uses(), read_catalog()
    catalog, places = updated(before, uses), by_key(uses)
    catalog.save(str(CATALOG), newline="\n")
    for entry in before:
        if key_of(entry) not in places and translation_of(entry):
            print(f"Removed: {entry.msgid!r}, which was {translation_of(entry)!r}")
    missing = [entry for entry in catalog if not translation_of(entry)]
    for entry in missing:
        print(f"{places[key_of(entry)][0].place}: {entry.msgid!r}")
    print(f"{CATALOG} has {len(catalog):,} messages, and {len(missing):,} to translate.")


if __name__ == "__main__":
    main()
