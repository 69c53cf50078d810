# A cluster on one host: two server processes, two worker nodes, PostgreSQL and Redis. See docs/guides/deploy.md.
name: skill-console

x-console: &console
  build: .
  restart: unless-stopped
  stop_grace_period: 90s
  env_file: .env # any other setting, such as the model's or OpenTelemetry's
  environment:
    SKILL_CONSOLE_URL: ${SKILL_CONSOLE_URL:-http://localhost:8000}
    SKILL_CONSOLE_TRUSTED_PROXIES: ${SKILL_CONSOLE_TRUSTED_PROXIES:-127.0.0.1}
    SKILL_CONSOLE_SECRET_KEY: ${SKILL_CONSOLE_SECRET_KEY:?set it in .env, as docs/guides/deploy.md shows}
    SKILL_CONSOLE_DATABASE_URL: postgresql://console:${POSTGRES_PASSWORD:?set it in .env}@postgres/console
    SKILL_CONSOLE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    # Without the sandbox, a skill could read the three secrets above.
    SKILL_CONSOLE_SANDBOX: required
  # bubblewrap needs user namespaces and a /proc of its own, which Docker's defaults deny.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined, no-new-privileges=true]
  cap_drop: [ALL]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  server:
    <<: *console
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 60s

  worker:
    <<: *console
    command: [worker]
    deploy:
      replicas: 2
      # Hard limits behind the console's own. A node's workers get three quarters of this memory between them.
      resources: {limits: {memory: "${WORKER_MEMORY:-4g}", pids: 4096}}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: console
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, console]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  database:
