"""Writes a configuration as YAML that reads well in a diff: one value on each line, and no aliases."""

import math
from typing import Any

import yaml

_HEADER = """\
# yaml-language-server: $schema=skill-console.schema.json
# For your editor: skill-console config schema > skill-console.schema.json
"""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, value: str) -> yaml.Node:
        # Only double quotes bring every line break back as it was.
        return self.represent_scalar("tag:yaml.org,2002:str", value, None if value.isprintable() else '"')

    def number(self, value: float) -> yaml.Node:
        return self.represent_int(int(value)) if value.is_integer() else self.represent_float(value)


_Dumper.add_multi_representer(str, lambda dumper, value: dumper.text(str.__str__(value)))
_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(float, _Dumper.number)


def as_yaml(configuration: dict[str, Any]) -> str:
    sections = (
        yaml.dump({name: section}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)
        for name, section in configuration.items()
    )
    return "\n".join([_HEADER, *sections])
