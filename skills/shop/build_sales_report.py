import time
from collections import Counter

from pydantic import BaseModel, Field
from sample_orders import NOTICE, ORDERS

from skillapp.sdk import BaseSkill, progress, register_skill


class Input(BaseModel):
    seconds: float = Field(10, ge=0, le=600, description="Seconds that the sample pretends to work for.", examples=[0])


class Output(BaseModel):
    paid_orders: int
    revenue: float
    revenue_by_category: dict[str, float] = Field(description="The largest first.")
    notice: str = NOTICE


@register_skill
class BuildSalesReport(BaseSkill):
    name = "build_sales_report"
    description = (
        "Builds the shop's sales report: revenue, in all and by category. Slow; it reports its progress. Use when "
        "staff ask for sales figures or revenue. Do not use for one customer's purchases. Sample data, made up."
    )
    version = "1.0.0"
    group = "Shop"
    tags = ["sample", "sales", "revenue", "销售", "营收"]
    effects = "read"
    timeout = 660
    max_concurrency = 4
    input_schema = Input
    output_schema = Output
    exceptions = []
    examples = [
        {"user": "Build the sales report", "actions": [{"skill": "build_sales_report", "parameters": {"seconds": 0}}]},
        "Total revenue so far, please",
        "Sales figures for the management meeting",
        "Which category earns the most revenue?",
        "生成销售营收报表",
    ]

    def execute(self, input_data: Input) -> Output:
        paid = [order for order in ORDERS if order["status"] not in ("awaiting_payment", "cancelled")]
        revenue: Counter[str] = Counter()
        for done, order in enumerate(paid):
            progress(done, len(paid), f"Adding up order {order['order_id']}")
            time.sleep(input_data.seconds / len(paid))
            for item in order["items"]:
                revenue[item["category"]] += item["quantity"] * item["price"]
        progress(len(paid), len(paid), "Finished")
        by_category = {category: round(amount, 2) for category, amount in revenue.most_common()}
        return Output(paid_orders=len(paid), revenue=round(revenue.total(), 2), revenue_by_category=by_category)
