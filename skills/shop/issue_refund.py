from pydantic import BaseModel, Field
from sample_orders import NOT_FOUND_HINT, Error, OrderId, UserId, find_order

from skillapp.sdk import BaseSkill, register_skill


class Input(BaseModel):
    order_id: OrderId
    amount: float = Field(gt=0, description="The sum to refund, in US dollars.", examples=[6.5])
    user_id: UserId


class Output(BaseModel):
    order_id: str
    refunded: float | None = Field(None, description="In US dollars.")
    notice: str = "Sample data: these orders are made up, and no money moves."
    error: Error | None = None


@register_skill
class IssueRefund(BaseSkill):
    name = "issue_refund"
    description = (
        "Refunds money to the customer. Use when the customer asks to be reimbursed a stated sum for a damaged or "
        "returned product. Do not use to explain the rules (use query_return_policy). Sample data, made up."
    )
    version = "1.0.0"
    group = "Shop"
    tags = ["sample", "refund", "退款"]
    effects = "write"
    timeout = 5
    # A larger refund waits under Approvals until an operator other than its caller agrees.
    approval = {"when": "input.amount > `100`"}
    input_schema = Input
    output_schema = Output
    exceptions = [
        {"code": "ORDER_NOT_FOUND", "message": "The customer has no such order.", "hint": NOT_FOUND_HINT},
        {"code": "MORE_THAN_PAID", "message": "The amount is more than was paid.", "hint": "Ask for a smaller one."},
    ]
    summary_fields = ["order_id", "refunded", "notice"]
    examples = [
        {
            "user": "One mug is cracked. Refund me the 6.50 dollars.",
            "actions": [{"skill": "issue_refund", "parameters": {"order_id": "0026120042", "amount": 6.5}}],
        },
        {
            "user": "Refund me the full 129 dollars.",
            "actions": [{"skill": "issue_refund", "parameters": {"order_id": "0026120009", "amount": 129}}],
        },
        "Give me my money back, 20 dollars.",
        "Reimburse me 15 dollars for the damage.",
        "退款 50 美元给我",
    ]

    def execute(self, input_data: Input) -> Output:
        order_id, order = input_data.order_id, find_order(input_data.user_id, input_data.order_id)
        if order is None:
            message = f"This customer has no order {order_id}."
            return Output(order_id=order_id, error=Error(code="ORDER_NOT_FOUND", message=message))
        paid = 0 if order["status"] in ("awaiting_payment", "cancelled") else order["total"]
        if input_data.amount > paid:
            message = f"{paid:.2f} dollars were paid for order {order_id}."
            return Output(order_id=order_id, error=Error(code="MORE_THAN_PAID", message=message))
        return Output(order_id=order_id, refunded=input_data.amount)
