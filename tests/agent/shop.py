"""The few skills that these tests talk to."""

from tests.console import skill_files

ORDER_ID = {"type": "string", "description": "The order number.", "required": True, "pattern": "^[0-9]{10}$"}
TRACK = """
def run(params):
    if params["order_id"].endswith("404"):
        return {"success": False, "error_code": "ORDER_NOT_FOUND", "message": "There is no such order."}
    return {"order_id": params["order_id"], "parcel": "EX" + params["order_id"][-4:], "log": ["scanned"] * 40}
"""
REFUND = """
def run(params):
    with open({ledger!r}, "a") as ledger:
        ledger.write(params["order_id"] + "\\n")
    return {{"refunded": params["amount"]}}
"""


def track_order(**fields):
    parameters = {"order_id": ORDER_ID | {"examples": ["1111111111"], "aliases": ["order"]}}
    usual = {"description": "Tracks the parcel of an order.", "examples": ["Where is my parcel?"], "effects": "read"}
    return skill_files("track_order", TRACK, parameters=parameters, remember=["order_id", "parcel"], **usual | fields)


def weather(**fields):
    parameters = {
        "city": {"type": "string", "description": "The city.", "required": True},
        "days": {"type": "integer", "description": "How many days.", "default": 1, "maximum": 5},
    }
    usual = {"description": "Gives a weather forecast.", "examples": ["Will it rain?"], "effects": "read"}
    return skill_files("weather", parameters=parameters, **usual | fields)


def refund(ledger, **fields):
    """It writes a line to the file `ledger` each time that it runs."""
    ledger.touch()
    parameters = {"order_id": ORDER_ID, "amount": {"type": "number", "description": "Dollars.", "default": 5}}
    return skill_files(
        "refund", REFUND.format(ledger=str(ledger)), parameters=parameters, description="Refunds it.", **fields
    )


def crowd(count):
    """Skills that are never called, to make a catalog large."""
    http = {"method": "GET", "path": "/", "instances": ["https://unused.invalid"]}
    made = (skill_files(f"filler_{n}", None, description=f"Does chore number {n}.", http=http) for n in range(count))
    return {path: text for files in made for path, text in files.items()}


def publish(console, *trees, **options):
    results = console.publish_files({path: text for tree in trees for path, text in tree.items()}, **options)
    assert [result.problems for result in results if result.status == "refused"] == []


def send(client, route, message, **fields):
    return client.post(route, json={"message": message, **fields}).json()
