# Reprise and everything it needs, for trying it on one machine. Every published
# port is on loopback. docs/local-stack.md has the commands.
name: reprise

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 60

x-reprise: &reprise
  build: {context: ., target: reprise}
  environment:
    DATABASE_URL: postgres://reprise:reprise@postgres:5432/reprise?sslmode=disable
    TEMPORAL_ADDRESS: temporal:7233
    TEMPORAL_NAMESPACE: default
    ROCKETMQ_NAMESRV: namesrv:9876
    REPRISE_URL: http://bridge:8080
    REPRISE_TOKEN: ${REPRISE_TOKEN:?set REPRISE_TOKEN to a secret of 16 or more characters}
  volumes:
    - ./deploy/compose/reprise.yaml:/etc/reprise/reprise.yaml:ro

x-reprise-service: &reprise-service
  <<: *reprise
  restart: unless-stopped
  stop_grace_period: 1m
  healthcheck:
    <<: *health
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    broker: {condition: service_healthy}
    function: {condition: service_healthy}

x-temporal-job: &temporal-job
  image: temporalio/admin-tools:1.32.1
  entrypoint: [/bin/sh, /temporal-setup.sh]
  restart: on-failure:10
  volumes:
    - ./deploy/compose/temporal-setup.sh:/temporal-setup.sh:ro

services:
  postgres:
    image: postgres:17.10-alpine
    command: [postgres, -c, max_connections=400]
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: reprise
      POSTGRES_PASSWORD: reprise
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which the image opens only once its first-run scripts are done.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, reprise]

  temporal-schema:
    <<: *temporal-job
    command: [schema]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: 5432
      SQL_USER: reprise
      SQL_PASSWORD: reprise
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.32.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: reprise
      POSTGRES_PWD: reprise
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    ports: ["127.0.0.1:7233:7233"]
    volumes:
      - ./deploy/compose/temporal.yaml:/etc/temporal/dynamic.yaml:ro
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    <<: *temporal-job
    command: [namespace]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.55.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true"
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
    depends_on:
      temporal: {condition: service_healthy}

  namesrv:
    image: apache/rocketmq:5.3.3
    command: [sh, mqnamesrv]
    restart: unless-stopped
    environment:
      JAVA_OPT_EXT: -Xms128m -Xmx256m -Xmn64m
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9876"]

  # A new volume belongs to root, and the broker does not run as root.
  broker-volume:
    image: apache/rocketmq:5.3.3
    user: root
    entrypoint: [chown, "rocketmq:rocketmq", /store]
    volumes: ["broker:/store"]

  # The broker tells clients its name on this network, so its ports are not published.
  broker:
    image: apache/rocketmq:5.3.3
    command: [sh, mqbroker, -c, /etc/rocketmq/broker.conf]
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      NAMESRV_ADDR: namesrv:9876
      JAVA_OPT_EXT: -Xms512m -Xmx1g -Xmn256m
    volumes:
      - broker:/home/rocketmq/store
      - ./deploy/compose/broker.conf:/etc/rocketmq/broker.conf:ro
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/10911"]
    depends_on:
      namesrv: {condition: service_healthy}
      broker-volume: {condition: service_completed_successfully}

  function:
    build: {context: ., target: function}
    command: [--listen, "0.0.0.0:9000"]
    restart: unless-stopped
    ports: ["127.0.0.1:9000:9000"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9000/healthz"]

  migrate:
    <<: *reprise
    command: [migrate]
    restart: on-failure:10
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  bridge:
    <<: *reprise-service
    command: [bridge, --config, /etc/reprise/reprise.yaml, --listen, "0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *reprise-service
    command: [worker, --config, /etc/reprise/reprise.yaml, --listen, "0.0.0.0:8080"]
    deploy: {replicas: 2}

volumes:
  postgres:
  broker:
