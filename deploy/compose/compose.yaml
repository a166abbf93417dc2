# A node, a worker, PostgreSQL and Orthanc. Run ./make-secrets.sh first; see docs/deploy.md.
name: ecorad

x-ecorad: &ecorad
  image: ecorad-node
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The secrets keep the owner and mode that they have on the host.
  group_add: ["${SECRETS_GROUP:?run ./make-secrets.sh first}"]
  environment:
    PGPASSWORD_FILE: /run/secrets/postgres_password
  volumes: ["node:/var/lib/ecorad"]
  networks: [imaging, database]
  restart: unless-stopped

services:
  node:
    <<: *ecorad
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    configs:
      - { source: node, target: /etc/ecorad/node.toml }
    secrets: [postgres_password, node_certificate, node_key]
    ports: ["127.0.0.1:8112:8112"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        # It asks its own loopback, for which the certificate need not be valid.
        - |
          import ssl, urllib.request
          urllib.request.urlopen("https://127.0.0.1:8112/ready", context=ssl._create_unverified_context())
      interval: 15s
      start_period: 60s

  worker:
    <<: *ecorad
    pull_policy: never
    command: [worker, --data, node]
    secrets: [postgres_password]
    networks: [database]
    depends_on:
      node: { condition: service_healthy }

  postgres:
    image: postgres:17-bookworm
    environment:
      POSTGRES_USER: ecorad
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password]
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ecorad]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

  orthanc:
    image: orthancteam/orthanc:25.12.3
    configs:
      - { source: orthanc, target: /etc/orthanc/orthanc.json }
      - { source: routing, target: /etc/orthanc/route-to-ecorad.lua }
    secrets:
      - { source: orthanc_users, target: /etc/orthanc/users.json }
    volumes: ["orthanc:/var/lib/orthanc/db"]
    ports: ["127.0.0.1:8042:8042", "127.0.0.1:4242:4242"]
    networks: [imaging]
    restart: unless-stopped

configs:
  node: { file: node.toml }
  orthanc: { file: ../orthanc/orthanc.json }
  routing: { file: ../orthanc/route-to-ecorad.lua }

secrets:
  postgres_password: { file: secrets/postgres_password }
  orthanc_users: { file: secrets/orthanc_users.json }
  node_certificate: { file: secrets/node.crt }
  node_key: { file: secrets/node.key }

networks:
  imaging:
  database: { internal: true }

volumes:
  node:
  orthanc:
  postgres:
