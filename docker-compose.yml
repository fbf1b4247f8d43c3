# Set POSTGRES_PASSWORD and BAYESD_API_KEYS, in the environment or in a file named .env, then:
#   docker compose up --build --scale worker=3

x-bayesd: &bayesd
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  volumes:
    - kernels:/var/cache/bayesd
  depends_on:
    database:
      condition: service_healthy

x-database: &database
  BAYESD_DATABASE_URL: postgresql://bayesd@database/bayesd
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bayesd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=bayesd]
      interval: 2s
      retries: 30

  api:
    <<: *bayesd
    command: [serve, --workers, "0"]
    environment:
      <<: *database
      BAYESD_API_KEYS: ${BAYESD_API_KEYS:?set to owner:key, with commas between several}
      BAYESD_OPERATORS: ${BAYESD_OPERATORS:-}
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *bayesd
    command: [worker]
    environment: *database
    healthcheck:
      disable: true  # a worker has no port; /v1/status shows its heartbeat

volumes:
  database:
  kernels:
