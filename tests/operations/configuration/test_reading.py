"""The configuration file's reader and its schema."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from skillapp.errors import Refusal
from skillapp.operations.configuration.model import Configuration, configuration_schema
from skillapp.operations.configuration.reading import MOST_ERRORS, read_configuration
from skillapp.operations.configuration.report import FILE_BYTES
from tests.operations.configuration.files import HOOK, content_of, errors

FILE = """
    policy: {required_gates: [errors], replay_max_changed: 5%}
    skills:
      refund:
        enabled: no
        timeout: 5
        variables: {PORT: "8080"}
    sources:
      calc: {type: mcp, url: "https://calc.example.com/mcp"}
    channels:
      oncall:
        kind: slack
        url: ${secrets.HOOK}
    alert_rules:
      - {measure: fault_rate, channels: [oncall]}
"""


def read(text):
    return read_configuration(content_of(text), "c.yaml")[0]


def refusal_of(text):
    with pytest.raises(Refusal) as caught:
        read(text)
    return caught.value


def test_every_error_is_given_at_once_with_its_line_and_no_credential():
    refusal = refusal_of(f"""
        polcy: {{}}
        skills:
          pay.refund:
            timout: 5
            retries: many
            visibility: privat
            owner: ana
            owner: bob
        sources:
          calc: {{type: mpc}}
          docs:
            type: mcp
            auth: {{client_secrt: x}}
        channels:
          oncall: {{kind: slack, url: "{HOOK}"}}
        alert_rules:
          measure: fault_rate
    """)
    expected = {
        1: 'Did you mean "policy"?',
        4: 'Did you mean "timeout"?',
        5: "integer",
        6: 'Did you mean "private"?',
        8: '"owner" is given twice.',
        10: "`type` is none of its choices.",
        11: "`url` is missing.",
        13: 'Did you mean "client_secret"?',
        15: "${secrets.NAME}",
        16: "must be a list",
    }
    found = errors(refusal)
    assert found.keys() == expected.keys()
    assert {line: text for line, text in found.items() if expected[line] not in text} == {}
    assert refusal.message.startswith("c.yaml, line 1: `polcy` is not a known key.")
    assert "token-0001" not in json.dumps(refusal.as_error())


def test_a_file_reads_the_same_however_it_was_saved():
    clean = content_of(FILE)
    as_json = json.dumps(yaml.safe_load(clean), indent="\t").encode()
    for saved in (b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\r\n"), b"---\n" + clean + b"...\n", as_json):
        assert read(saved) == read(clean)
    assert "UTF-8" in refusal_of(clean.decode().encode("utf-16")).message


def test_an_unquoted_value_takes_its_type_from_its_place():
    file = read("skills:\n  a: {version: 1.10, owner: no, pinned: yes, variables: {ZIP: 007}}\n  b:\nchannels:\n")
    first = file.skills["a"]
    assert (first.version, first.owner, first.pinned, first.variables) == ("1.10", "no", True, {"ZIP": "007"})
    assert (file.skills["b"].enabled, file.has("channels"), file.has("policy")) == (True, True, False)


@pytest.mark.parametrize("text", ["", "# nothing\n", "- skills\n", "skills"])
def test_a_file_with_no_sections_is_refused(text):
    assert "no sections" in refusal_of(text).message


def test_the_size_and_the_number_of_errors_are_bounded():
    assert refusal_of(b"#" * (FILE_BYTES + 1)).status == 413
    many = refusal_of("skills:\n" + "".join(f"  s{number}: {{x: 1}}\n" for number in range(MOST_ERRORS + 7)))
    assert (len(many.fields), "7 more errors" in many.message) == (MOST_ERRORS, True)


def test_the_schema_accepts_and_refuses_what_the_reader_does():
    validator = jsonschema.Draft202012Validator(configuration_schema())
    validator.check_schema(validator.schema)
    validator.validate(yaml.safe_load(FILE))
    slips = {"timeout": "timout", "${secrets.HOOK}": HOOK, "type: mcp": "type: mcp, name: x", "fault_rate": "faults"}
    for right, wrong in slips.items():
        assert not validator.is_valid(yaml.safe_load(FILE.replace(right, wrong)))
        assert refusal_of(FILE.replace(right, wrong)).code == "INVALID_CONFIGURATION"


def test_the_manuals_example_is_a_valid_file():
    example = (
        (Path(__file__).parents[3] / "docs/guides/configuration.md").read_text().split("```yaml")[1].split("```")[0]
    )
    jsonschema.validate(yaml.safe_load(example), configuration_schema())
    assert read(example).model_fields_set == Configuration.model_fields.keys() - {"team"}
