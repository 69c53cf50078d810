- name: a chart by category
  arguments: {}
  expect:
    result:
      chart: {name: spending-by-category.png, mime_type: image/png}
      spending: {clothing: 90, electronics: 129, home: 65.9}

- name: a customer with no orders gets no chart
  arguments: {by: day}
  user_id: customer-9
  expect:
    code: NOTHING_SPENT
