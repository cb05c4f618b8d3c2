# Three nodes on one machine. In this folder:
#
#   mkdir -m 700 secrets
#   (umask 022; openssl rand -hex 32 > secrets/cluster-secret; openssl rand -hex 16 > secrets/password)
#   docker compose up --build
#
# The containers' user must be able to read the files; the folder keeps other users out.
name: warren

x-node: &node
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  mem_limit: 1g
  secrets: [cluster-secret, password]
  environment:
    WARREN_CLUSTER_ADDR: ":25672"
    WARREN_GOSSIP_ADDR: ":7946"
    WARREN_PEERS: warren-1:7946,warren-2:7946,warren-3:7946
    WARREN_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret
    WARREN_DEFAULT_USER: admin
    WARREN_DEFAULT_PASS_FILE: /run/secrets/password
    WARREN_API_USER: admin
    WARREN_API_PASS_FILE: /run/secrets/password

services:
  warren-1:
    <<: *node
    hostname: warren-1
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["data-1:/var/lib/warren"]
  warren-2:
    <<: *node
    hostname: warren-2
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["data-2:/var/lib/warren"]
  warren-3:
    <<: *node
    hostname: warren-3
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["data-3:/var/lib/warren"]

volumes:
  data-1:
  data-2:
  data-3:

secrets:
  cluster-secret: {file: secrets/cluster-secret}
  password: {file: secrets/password}
