# The keys start with shop:, which is all that redis.acl lets unstale touch.
mysql:
  url: mysql://unstale:${MYSQL_PASSWORD}@mysql:3306/shop
redis:
  url: redis://unstale:${REDIS_PASSWORD}@redis:6379
temporal:
  address: temporal:7233
  ui: http://127.0.0.1:8233
api:
  listen: ":8080"
  token: ${UNSTALE_TOKEN}
data_dir: /var/lib/unstale
models:
  product:
    table: products
    key: "shop:product:{id}"
    strategy: invalidate
  order-detail:
    table: orders
    key: "shop:order:{id}"
    strategy: upsert
    version_column: version
