"""The refund, the report and the chart among the samples work over HTTP and from the official MCP client.

tests/browser/test_files.py and test_approvals.py call them from the playground.
"""

import base64

from skillapp.config import paths
from tests.mcp.clients import REVISIONS, read, with_client

REFUND = {"order_id": "0026120009", "amount": 129}
PNG = b"\x89PNG"


def publish_samples(console):
    names = ("issue_refund", "build_sales_report", "draw_spending_chart", "bar_chart", "sample_orders")
    console.publish_files({f"{name}.py": (paths.SAMPLES / "shop" / f"{name}.py").read_bytes() for name in names})


def test_over_http(console):
    publish_samples(console)
    agent = console.api("agent")

    def invoke(name, arguments, **headers):
        return agent.post(f"/skills/{name}/invoke", json={"arguments": arguments}, headers=headers).json()

    def result(begun):
        return agent.get(f"/calls/{begun['call_id']}/result", params={"wait": 60}).json()["data"]

    refund = invoke("issue_refund", REFUND)
    assert (refund["outcome"], refund["state"]) == ("waiting", "pending")
    console.api("operator").post(f"/calls/{refund['call_id']}/approve").raise_for_status()
    assert result(refund)["refunded"] == 129
    assert result(invoke("build_sales_report", {"seconds": 0.2}, Prefer="respond-async"))["paid_orders"] == 4
    chart = invoke("draw_spending_chart", {})["data"]["chart"]
    content = agent.get(agent.base_url.join(chart["url"])).content
    assert (content[:4], len(content)) == (PNG, chart["size"])


def test_from_the_official_mcp_client(console):
    publish_samples(console)
    operator = console.api("operator")

    async def use(client):
        waiting = await client.call_tool("issue_refund", REFUND)
        assert "APPROVAL_PENDING" in waiting.content[0].text
        operator.post(f"/calls/{operator.get('/approvals').json()['items'][0]['call_id']}/approve").raise_for_status()
        assert read(await client.call_tool("issue_refund", REFUND))["refunded"] == 129
        reports = []

        async def note(done, total, message):
            reports.append((done, total))

        report = await client.call_tool("build_sales_report", {"seconds": 0.4}, progress_callback=note)
        assert (read(report)["paid_orders"], reports[0], reports[-1]) == (4, (0, 4), (4, 4))
        [image] = [
            block for block in (await client.call_tool("draw_spending_chart", {})).content if block.type == "image"
        ]
        assert base64.b64decode(image.data).startswith(PNG)

    for revision in REVISIONS:
        with_client(console, console.key("agent"), use, revision)
