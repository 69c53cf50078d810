from typing import Literal

from bar_chart import bar_chart
from pydantic import BaseModel, Field
from sample_orders import NOTICE, Error, UserId, orders_of

from skillapp.sdk import BaseSkill, File, register_skill

NOTHING_SPENT = "The customer has not paid for any order."


class Input(BaseModel):
    by: Literal["category", "day"] = Field("category", description="What each bar stands for.")
    user_id: UserId


class Output(BaseModel):
    chart: File | None = Field(None, description="A PNG image.")
    # A model gets only the file's description, so the result also has the figures.
    spending: dict[str, float] = Field({}, description="US dollars for each bar.")
    notice: str = NOTICE
    error: Error | None = None


@register_skill
class DrawSpendingChart(BaseSkill):
    name = "draw_spending_chart"
    description = (
        "Draws a bar chart of the customer's spending, by category or by day, as a PNG image. Use when the customer "
        "asks for a chart, a graph or a picture of where their money went. Do not use for the total of one purchase "
        "(use query_order_status). Sample data, made up."
    )
    version = "1.0.0"
    group = "Shop"
    tags = ["sample", "chart", "graph", "spending", "图表"]
    effects = "read"
    timeout = 5
    input_schema = Input
    output_schema = Output
    exceptions = [{"code": "NOTHING_SPENT", "message": NOTHING_SPENT, "hint": "Say that there is nothing to draw."}]
    examples = [
        {
            "user": "Draw a chart of my spending by category",
            "actions": [{"skill": "draw_spending_chart", "parameters": {"by": "category"}}],
        },
        "Plot a graph of my daily spending",
        "Show my spending as a bar chart",
        "Can I have a picture of where my money went?",
        "画一张消费柱状图",
    ]

    def execute(self, input_data: Input) -> Output:
        spending: dict[str, float] = {}
        for order in orders_of(input_data.user_id):
            if order["status"] not in ("cancelled", "awaiting_payment"):
                for item in order["items"]:
                    bar = item["category"] if input_data.by == "category" else order["placed_on"]
                    spending[bar] = round(spending.get(bar, 0) + item["quantity"] * item["price"], 2)
        if not spending:
            return Output(error=Error(code="NOTHING_SPENT", message=NOTHING_SPENT))
        spending = dict(sorted(spending.items()))
        image = bar_chart(f"Spending by {input_data.by}, USD", spending)
        return Output(chart=File(image, f"spending-by-{input_data.by}.png"), spending=spending)
