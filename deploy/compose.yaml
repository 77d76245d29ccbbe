# docker compose -f deploy/compose.yaml up --build --scale worker=4
name: daggerfleet

x-worker-image: &worker-image
  build: { context: .., dockerfile: deploy/Dockerfile, target: worker }
x-config: &config "${CONFIG:-../examples/road.yaml}:/config/run.yaml:ro"
# Each service sees only its own part of the secrets.
x-secret: &secret { type: volume, source: secrets, read_only: true }

services:
  # Generates the certificate and the tokens on the first start.
  secrets:
    <<: *worker-image
    command: [daggerfleet, cluster, init, /secrets, --exist-ok]
    volumes: ["secrets:/secrets"]

  server:
    build: { context: .., dockerfile: deploy/Dockerfile, target: server }
    command: [daggerfleet-server, --secrets, /secrets/server, --log, json]
    environment:
      DAGGERFLEET_DATA: /data
      DAGGERFLEET_LISTEN: 0.0.0.0:7420
      DAGGERFLEET_SERVER: 127.0.0.1:7420
      DAGGERFLEET_CREDENTIALS: /secrets/read.json
    # For remote workers. It requires TLS and a token.
    ports: ["${PORT:-7420}:7420"]
    volumes:
      - data:/data
      # The server writes its list of revoked tokens there.
      - { <<: *secret, read_only: false, target: /secrets/server, volume: { subpath: server, nocopy: true } }
      - { <<: *secret, target: /secrets/read.json, volume: { subpath: read.json, nocopy: true } }
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, daggerfleet, runs, list]
      interval: 5s
      timeout: 5s
      start_period: 30s
    stop_grace_period: 30s
    restart: unless-stopped

  # Creates the run. `docker compose run --rm admin daggerfleet ...` runs any other command.
  admin:
    <<: *worker-image
    command: [daggerfleet, runs, create, /config/run.yaml, --name, "${RUN:-road}", --exist-ok]
    environment:
      DAGGERFLEET_SERVER: server:7420
      DAGGERFLEET_CREDENTIALS: /secrets/admin.json
    volumes:
      - *config
      - { <<: *secret, target: /secrets/admin.json, volume: { subpath: admin.json, nocopy: true } }
    depends_on:
      server: { condition: service_healthy }

  # Each one exits when the run has finished.
  worker:
    <<: *worker-image
    command: [daggerfleet-worker, --run, "${RUN:-road}"]
    environment:
      DAGGERFLEET_SERVER: server:7420
      DAGGERFLEET_CREDENTIALS: /secrets/worker.json
    volumes:
      - outbox:/outbox
      - { <<: *secret, target: /secrets/worker.json, volume: { subpath: worker.json, nocopy: true } }
    depends_on:
      admin: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, daggerfleet, runs, show, "${RUN:-road}"]
      interval: 15s
      timeout: 5s
    restart: on-failure:5

volumes:
  data:
  outbox:
  secrets:
