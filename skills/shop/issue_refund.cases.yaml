- name: a small refund
  arguments: {order_id: "0026120042", amount: 6.5}
  user_id: customer-1
  expect: {result: {refunded: 6.5}}
- name: a large refund needs approval
  arguments: {order_id: "0026120009", amount: 129}
  user_id: customer-1
  expect: {code: APPROVAL_REQUIRED}
- name: more than was paid
  arguments: {order_id: "0026120042", amount: 70}
  user_id: customer-1
  expect: {code: MORE_THAN_PAID}
- name: another customer's order
  arguments: {order_id: "0026120042", amount: 5}
  user_id: customer-2
  expect: {code: ORDER_NOT_FOUND}
