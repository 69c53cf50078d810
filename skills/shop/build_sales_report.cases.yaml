- name: unpaid and cancelled orders are left out
  arguments: {seconds: 0}
  expect: {result: {paid_orders: 4, revenue: 311.9}}
