# A stack to try unstale on. Its passwords are public, so every port is on loopback.
#   UNSTALE_TOKEN=… docker compose -f deploy/compose/compose.yaml up --build
name: unstale

x-mysql-health: &mysql-health
  # Over TCP, because the server that runs the init scripts listens only on its socket.
  test: [CMD, mysqladmin, ping, --host=127.0.0.1]
  interval: 3s
  retries: 60

services:
  unstale:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      UNSTALE_TOKEN: ${UNSTALE_TOKEN:?choose a token for the API}
      MYSQL_PASSWORD: change-me
      REDIS_PASSWORD: change-me
    volumes: [./unstale.yaml:/etc/unstale/unstale.yaml:ro, unstale:/var/lib/unstale]
    ports: ["127.0.0.1:8080:8080"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      mysql: {condition: service_healthy}
      redis: {condition: service_healthy}
      temporal-attributes: {condition: service_completed_successfully}

  mysql:
    image: mysql:8.4
    command: [--binlog-row-metadata=FULL, --gtid-mode=ON, --enforce-gtid-consistency=ON]
    environment: {MYSQL_ROOT_PASSWORD: change-me, MYSQL_DATABASE: shop}
    volumes:
      - ../demo/shop.sql:/docker-entrypoint-initdb.d/1-shop.sql:ro
      - ../mysql-grants.sql:/docker-entrypoint-initdb.d/2-grants.sql:ro
      - mysql:/var/lib/mysql
    ports: ["127.0.0.1:3306:3306"]
    healthcheck: *mysql-health

  redis:
    image: redis:8-alpine
    command: [redis-server, --aclfile, /etc/redis.acl, --save, ""]
    volumes: [../redis.acl:/etc/redis.acl:ro]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 3s, retries: 20}

  # Temporal has a server of its own, so that its writes stay out of the binlog that unstale reads.
  temporal-mysql:
    image: mysql:8.4
    command: [--skip-log-bin]
    environment: {MYSQL_ROOT_PASSWORD: change-me}
    volumes: [temporal:/var/lib/mysql]
    healthcheck: *mysql-health

  temporal:
    image: &temporal temporalio/auto-setup:1.29.7
    environment: {DB: mysql8, DB_PORT: 3306, MYSQL_SEEDS: temporal-mysql, MYSQL_USER: root, MYSQL_PWD: change-me}
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default, --address, "temporal:7233"]
      interval: 3s
      retries: 100
    depends_on:
      temporal-mysql: {condition: service_healthy}

  temporal-attributes:
    image: *temporal
    entrypoint: [sh, -c]
    command:
      - >-
        until temporal operator search-attribute create
        --name UnstaleModels --type KeywordList
        --name UnstaleTables --type KeywordList
        --name UnstalePosition --type Keyword; do sleep 2; done
    environment: {TEMPORAL_ADDRESS: "temporal:7233"}
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.51.0
    environment: {TEMPORAL_ADDRESS: "temporal:7233"}
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: [./prometheus.yaml:/etc/prometheus/prometheus.yml:ro, ../alerts.yaml:/etc/prometheus/alerts.yaml:ro]
    ports: ["127.0.0.1:9090:9090"]

volumes:
  mysql:
  temporal:
  unstale:
