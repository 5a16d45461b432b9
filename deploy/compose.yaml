# A whole federation on one machine, to try Rescind out. deploy/README.md has the steps.
name: rescind

x-party: &party
  image: rescind:0.3.0
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s

x-silo: &silo
  <<: *party
  restart: unless-stopped
  depends_on: {invite: {condition: service_completed_successfully}}
  healthcheck: {test: [CMD, rescind, silo, health, --connected], timeout: 20s, start_period: 60s}

services:
  coordinator:
    <<: *party
    restart: unless-stopped
    command: [coordinator, run, --address, "coordinator:7443", --console, "off"]
    healthcheck: {test: [CMD, rescind, coordinator, health], timeout: 30s, start_period: 60s}
    volumes: ["coordinator:/var/lib/rescind", "./jobs:/jobs:ro"]

  invite:
    <<: *party
    command: [operator, invite, north, east, south, --out, /invitation]
    network_mode: service:coordinator
    depends_on: {coordinator: {condition: service_healthy}}
    volumes: ["coordinator:/var/lib/rescind", "invitations:/invitation"]

  north:
    <<: *silo
    command: [silo, run, --join, /invitation/north.invitation]
    volumes:
      - north:/var/lib/rescind
      - north-anchor:/var/lib/rescind-anchor
      - invitations:/invitation:ro
      - ./data/north:/data:ro

  east:
    <<: *silo
    command: [silo, run, --join, /invitation/east.invitation]
    volumes:
      - east:/var/lib/rescind
      - east-anchor:/var/lib/rescind-anchor
      - invitations:/invitation:ro
      - ./data/east:/data:ro

  south:
    <<: *silo
    command: [silo, run, --join, /invitation/south.invitation]
    volumes:
      - south:/var/lib/rescind
      - south-anchor:/var/lib/rescind-anchor
      - invitations:/invitation:ro
      - ./data/south:/data:ro

volumes:
  coordinator:
  invitations:
  north:
  north-anchor:
  east:
  east-anchor:
  south:
  south-anchor:
