"""The languages that pages, notices and the weekly review are written in."""

from enum import StrEnum


class Language(StrEnum):
    ENGLISH = "en"
    CHINESE = "zh-hans"

    @classmethod
    def _missing_(cls, value: object) -> "Language | None":
        """Takes the other usual names too, such as `zh`, `zh-CN` and `en_US`."""
        tag = str(value).strip().lower().replace("_", "-")
        if tag in ("zh", "zh-cn", "zh-sg", "zh-hans", "zh-hans-cn"):
            return cls.CHINESE
        return cls.ENGLISH if tag.partition("-")[0] == "en" else None


LANGUAGE_NAMES = {Language.ENGLISH: "English", Language.CHINESE: "简体中文"}
"""Each is named in its own language, so that its readers find it on any page."""
