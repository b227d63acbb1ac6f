# One model of each kind, on the tables in shop.sql.
mysql:
  url: ${MYSQL_URL}
redis:
  url: ${REDIS_URL}
proof:
  keys: 0                     # or sampling could repair the planted fault before the demo shows it
models:
  product:                    # the application's own keys, in any format: deleted
    table: products
    key: "product:{id}"
    strategy: invalidate
  category-pages:             # all pages of a list: deleted
    table: products
    key: "category:{category_id}:page:{*}"
    strategy: invalidate
  category-generation:        # a number to build other keys from
    table: products
    key: "category:{category_id}:generation"
    strategy: generation
  best-sellers:               # a Redis sorted set
    table: products
    key: "category:{category_id}:best"
    strategy: sorted_set
    member: "{id}"
    score: sold
  order-detail:               # the row as JSON
    table: orders
    key: "order:detail:{id}"
    strategy: upsert
    version_column: version
    tenant_column: merchant_id
    ttl: 24h
  order-receipt:              # a joined view
    table: orders
    key: "order:receipt:{id}"
    strategy: rebuild
    query: SELECT o.status, o.amount, p.name FROM orders o JOIN products p ON p.id = o.product_id WHERE o.id = :id
    watch:
      - {table: products, changed: [name], lookup: "SELECT id FROM orders WHERE product_id = :id"}
  user-orders:                # an ordered list of ids
    table: orders
    key: "user:{user_id}:orders"
    strategy: rebuild
    rows: many
    query: SELECT id FROM orders WHERE user_id = :user_id ORDER BY id DESC
  unpaid-orders:              # a Redis set
    table: orders
    key: "user:{user_id}:unpaid"
    strategy: set
    member: "{id}"
    where: status = 'WAIT_PAY'
  merchant-totals:            # an aggregate, recomputed at most once a second
    table: orders
    key: "merchant:{merchant_id}:totals"
    strategy: rebuild
    min_interval: 1s
    query: SELECT COUNT(*) AS orders, SUM(amount) AS revenue FROM orders WHERE merchant_id = :merchant_id AND status <> 'WAIT_PAY'
