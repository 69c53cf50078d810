"""Checks that a result is what the skill's `returns` promises."""

from typing import Any

from skillapp.config.message import Message
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.formatting import TYPE_WORDS, expected, shortened
from skillapp.spec.schema.repairs import Repairer
from skillapp.spec.schema.shape import shape_of, type_of
from skillapp.spec.schema.subschemas import field_name
from skillapp.spec.schema.validators import renew_allowance
from skillapp.spec.schema.violations import Violation, must_be, violations


class ResultCheck:
    """Nothing is repaired, formats are not enforced, and no value is repeated: the caller is not to see it."""

    def __init__(self, spec: SkillSpec) -> None:
        self._shape = shape_of(spec.returns, formats=False) if spec.returns else None

    def check(self, data: Any) -> list[dict[str, Any]]:
        renew_allowance()
        if self._shape is None or self._shape.accepts(data):
            return []
        without_nulls = Repairer(only_nulls=True).mend(self._shape, data)
        return [_problem(violation) for violation in violations(self._shape, without_nulls)]

    def without_absent(self, data: Any) -> Any:
        """Drops the nulls that count as absent, for a reader that holds the result to `returns` strictly."""
        renew_allowance()
        return Repairer(only_nulls=True).mend(self._shape, data) if self._shape else data


def _problem(violation: Violation) -> dict[str, Any]:
    field = shortened(field_name(violation.path), 100)
    subject = Message('The result\'s "{field}"', field=field) if field else Message("The result")
    if violation.kind == "missing":
        message = Message("{subject} is missing.", subject=subject)
    elif violation.kind == "unknown":
        message = Message("{subject} is not among the fields in `returns`.", subject=subject)
    elif violation.kind == "type":
        got = type_of(violation.value)
        message = Message(
            "{subject} must be {expected}, but is {got}.",
            subject=subject,
            expected=expected(violation.shape),
            got=TYPE_WORDS.get(got, got),
        )
    else:
        message = Message("{subject} must {rule}.", subject=subject, rule=violation.rule or must_be(violation.shape))
    return {"field": field, "kind": violation.kind, "message": message}
