# Six sites with made-up data, and a coordinator that runs the whole routine on them.
# `compare` finds that west records Fahrenheit, so the later jobs leave that column out.
#
#   docker compose up
#   docker compose run coordinator farflung top --cluster cluster.toml -n 20 --ignore temperature_c
#   docker compose down --volumes      forgets the keys, data and ledgers
name: farflung

x-image: &image
  image: farflung
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-site: &site
  <<: *image
  restart: on-failure
  environment: # the six share this machine's cores
    NUMBA_NUM_THREADS: "1"
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
  depends_on:
    setup: { condition: service_completed_successfully }
  command: [farflung, site, serve, site.toml]
  healthcheck:
    test: [CMD, farflung, site, check, site.toml]
    interval: 10s
    timeout: 30s
    start_period: 120s

services:
  # Runs once. It plays every operator, so it is the only service that sees every key.
  setup:
    <<: *image
    build: .
    pull_policy: build
    network_mode: none
    working_dir: /cluster
    command: [farflung, cluster, sample, ., --host, "{site}", --bind, 0.0.0.0, --base-port, "7600"]
    volumes:
      - coordinator:/cluster
      - north:/cluster/north
      - south:/cluster/south
      - east:/cluster/east
      - west:/cluster/west
      - harbour:/cluster/harbour
      - upland:/cluster/upland

  north:
    <<: *site
    working_dir: /cluster/north
    volumes: ["north:/cluster/north"]

  south:
    <<: *site
    working_dir: /cluster/south
    volumes: ["south:/cluster/south"]

  east:
    <<: *site
    working_dir: /cluster/east
    volumes: ["east:/cluster/east"]

  west:
    <<: *site
    working_dir: /cluster/west
    volumes: ["west:/cluster/west"]

  harbour:
    <<: *site
    working_dir: /cluster/harbour
    volumes: ["harbour:/cluster/harbour"]

  upland:
    <<: *site
    working_dir: /cluster/upland
    volumes: ["upland:/cluster/upland"]

  coordinator:
    <<: *image
    working_dir: /cluster
    volumes: ["coordinator:/cluster"]
    depends_on:
      north: { condition: service_healthy }
      south: { condition: service_healthy }
      east: { condition: service_healthy }
      west: { condition: service_healthy }
      harbour: { condition: service_healthy }
      upland: { condition: service_healthy }
    command:
      - sh
      - -ec
      - |
        farflung status --cluster cluster.toml --wait 180
        farflung compare --cluster cluster.toml
        farflung fit --cluster cluster.toml --ignore temperature_c -o model.ffm
        farflung score model.ffm --cluster cluster.toml
        farflung top --cluster cluster.toml --ignore temperature_c

volumes:
  coordinator:
  north:
  south:
  east:
  west:
  harbour:
  upland:
