existingSecret: unstale # UNSTALE_TOKEN, MYSQL_PASSWORD, STATE_PASSWORD and REDIS_PASSWORD
config:
  mysql:
    url: mysql://unstale:${MYSQL_PASSWORD}@mysql:3306/shop
  state:
    url: mysql://unstale_state:${STATE_PASSWORD}@mysql:3306/unstale
  redis:
    url: redis://unstale:${REDIS_PASSWORD}@redis:6379
  temporal:
    address: temporal-frontend:7233
  limits:
    members: 2000000
  models:
    product:
      table: products
      key: "shop:product:{id}"
      strategy: invalidate
