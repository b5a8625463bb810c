# A CIA, a kernel service and any number of islands. docs/deployment.md lists the variables.
#
#   export YIELORY_SECRET=$(openssl rand -hex 32)
#   docker compose up --scale island=4

x-service: &service
  build:
    context: .
    args:
      PACKAGES: ${YIELORY_PACKAGES:-}
  init: true
  environment:
    YIELORY_SECRET: ${YIELORY_SECRET:?make one with `yielory secret` or `openssl rand -hex 32`}
  volumes:
    - data:/data
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 30s

services:
  cia:
    <<: *service
    command: cia --bind 0.0.0.0:7460 --dashboard-bind 0.0.0.0:7462 --out cia
    ports:
      - ${YIELORY_PUBLISH:-127.0.0.1}:7460:7460
      - 127.0.0.1:7462:7462 # the dashboard is plain HTTP
    healthcheck:
      <<: *health
      test: [CMD, yielory, status, --cia, "127.0.0.1:7460"]

  kernels:
    <<: *service
    command: kernels --bind 0.0.0.0:7461
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from yielory.kernels import KernelClient; KernelClient("127.0.0.1:7461").select([1.0], 0)

  island:
    <<: *service
    command: >-
      island ${YIELORY_TASK:-convolution} --cia cia:7460 --kernels kernels:7461 ${YIELORY_OPTIONS:-}
    # Replicas share this name and one folder, where each takes the first free seat: island,
    # island-2 and so on. So a container that is made anew finds the spool of the one it replaces.
    hostname: island
    volumes:
      - data:/data
      - ${YIELORY_TASK_DIR:-./examples}:/task:ro
    # An island that has finished stays finished.
    restart: on-failure:5
    # For the order of stopping: the islands deliver before the CIA goes.
    depends_on: [cia, kernels]
    deploy:
      replicas: 2
    healthcheck:
      <<: *health
      interval: 60s
      test: [CMD, yielory, status, --cia, "cia:7460"]

volumes:
  data:
