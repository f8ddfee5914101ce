# export MONGO_PASSWORD=$(openssl rand -hex 24)    # keep it: the database remembers the first one
# docker compose --file docker/compose.yaml up --detach --scale worker=4
# docker compose --file docker/compose.yaml logs dashboard    # the address, with its token
# The workers run on the CPU. For a GPU, add --file docker/compose.gpu.yaml.
name: hessflow

services:
  mongodb:
    image: mongo:8
    restart: unless-stopped
    environment:
      MONGO_INITDB_ROOT_USERNAME: hessflow
      MONGO_INITDB_ROOT_PASSWORD: ${MONGO_PASSWORD:?set MONGO_PASSWORD to letters and digits}
    ports:
      - 127.0.0.1:${MONGO_PORT:-27017}:27017
    volumes:
      - database:/data/db
    healthcheck:
      # By its network name: while the image creates the user, it listens on loopback alone.
      test: [CMD, mongosh, --quiet, --host, mongodb, --eval, "db.runCommand({ping: 1})"]
      interval: 10s
      retries: 12

  worker:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        EXTRAS: ${HESSFLOW_EXTRAS:-sevennet}
    command: [worker, --wait, --category, ml]
    init: true
    restart: unless-stopped
    stop_grace_period: 40s
    environment:
      HESSFLOW_STORE: &store mongodb://hessflow:${MONGO_PASSWORD:?set MONGO_PASSWORD to letters and digits}@mongodb:27017/hessflow?authSource=admin
      OMP_NUM_THREADS: ${WORKER_THREADS:-1}
      HF_TOKEN:
    volumes:
      - models:/home/hessflow/.cache
    depends_on:
      mongodb:
        condition: service_healthy

  dashboard:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        EXTRAS: dashboard
    # Every interface of the container, which is published on the host's loopback alone.
    command: [dashboard, --host, 0.0.0.0, --port, "${DASHBOARD_PORT:-8050}"]
    init: true
    restart: unless-stopped
    environment:
      HESSFLOW_STORE: *store
      HESSFLOW_DASHBOARD_TOKEN:
    ports:
      - 127.0.0.1:${DASHBOARD_PORT:-8050}:${DASHBOARD_PORT:-8050}
    depends_on:
      mongodb:
        condition: service_healthy

volumes:
  database:
  models:
