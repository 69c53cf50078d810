"""What a skill returns, as its caller gets it."""

import pytest

from skillapp.execution.attempt import Ending
from skillapp.execution.options import SandboxMode
from tests.workers import Workers, python_skill

SKILL = python_skill("""
    import collections, dataclasses, enum, pathlib, uuid
    from datetime import *
    from decimal import Decimal
    from pydantic import AnyUrl, BaseModel, Field, RootModel

    Colour = enum.Enum("Colour", {"RED": "red"})
    Point = dataclasses.make_dataclass("Point", ["x", "on"])
    loop = []
    loop.append(loop)

    class Order(BaseModel):
        total: Decimal = Field(Decimal("1.50"), alias="Total")
        link: AnyUrl | None = None
        error: dict | str | None = None

    def run(params):
        return eval(params["value"]) if "value" in params else params
""")


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    made = Workers(tmp_path_factory.mktemp("cache"), sandbox=SandboxMode.OFF)
    yield made
    made.close()


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ("None", None),
        ("{'success': True, 'data': [1], 'message': 'ok'}", [1]),
        ("{'success': True, 'id': 7}", {"id": 7}),
        ("{'success': True, 'message': 'sent'}", None),
        ("{'success': 'yes', 'data': 1}", {"success": "yes", "data": 1}),
        ("{'success': 0, 'error': 'bare'}", {"success": 0, "error": "bare"}),
        ("[date(2027, 3, 31), datetime(2027, 3, 31, 9, tzinfo=UTC)]", ["2027-03-31", "2027-03-31T09:00:00+00:00"]),
        ("[Decimal('59.90'), Decimal('9007199254740993')]", [59.9, 9007199254740993]),
        ("uuid.UUID(int=1)", "00000000-0000-0000-0000-000000000001"),
        ("(Colour.RED, {10, 9}, pathlib.PurePosixPath('a/b'))", ["red", [9, 10], "a/b"]),
        ("{1: 'a', date(2027, 1, 2): 'b', None: 'c'}", {"1": "a", "2027-01-02": "b", "null": "c"}),
        ("collections.Counter('aab')", {"a": 2, "b": 1}),
        ("Point(1, date(2027, 1, 2))", {"x": 1, "on": "2027-01-02"}),
        ("Order(link='https://example.com/a')", {"Total": 1.5, "link": "https://example.com/a", "error": None}),
        ("RootModel[list[int]]([1])", [1]),
    ],
)
def test_a_success_becomes_json(workers, value, data):
    reply = workers.call(SKILL, {"value": value})
    assert (reply.ending, reply.data) == (Ending.ANSWERED, data)


@pytest.mark.parametrize(
    ("value", "code", "message", "retryable"),
    [
        ("{'success': False, 'error_code': 'GONE', 'message': 'm'}", "GONE", "m", False),
        ("{'success': False, 'error': {'code': 'SLOW', 'message': 'm', 'retryable': True}}", "SLOW", "m", True),
        ("{'success': False, 'data': None, 'message': 'm'}", "", "m", False),
        ("{'success': False, 'error': 'm', 'error_code': 404}", "404", "m", False),
        ("{'success': False, 'error_code': Colour.RED}", "red", "", False),
        ("Order(error={'code': 'GONE', 'message': 'm'})", "GONE", "m", False),
        ("Order(error='m')", "", "m", False),
    ],
)
def test_every_shape_of_failure_is_read(workers, value, code, message, retryable):
    reply = workers.call(SKILL, {"value": value})
    assert (reply.ending, reply.code, reply.message, reply.retryable) == (Ending.FAILED, code, message, retryable)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("{'avg': float('nan')}", '"avg"'),
        ("{'rows': [1, {'max': Decimal('Infinity')}]}", '"rows[1].max"'),
        ("{'thing': object()}", '"thing" of the result has type object'),
        ("b'raw'", "The result holds a file"),
        ("{1: 'a', '1': 'b'}", "two keys"),
        ("{'n': 10 ** 5000}", '"n"'),
        ("loop", "holds itself"),
    ],
)
def test_what_json_cannot_hold_is_named(workers, value, named):
    reply = workers.call(SKILL, {"value": value})
    assert reply.ending is Ending.INVALID_RESULT
    assert named in reply.message


def test_odd_values_make_the_round_trip(workers):
    arguments = {"id": 9007199254740993, "text": "\0\ud800😀\n\\", "tiny": 1e-300}
    assert workers.call(SKILL, arguments).data == arguments
