name: hubline

services:
  cloud:
    image: localhost/hubline:0.1.0
    build:
      context: ..
      dockerfile: deploy/Containerfile
    restart: unless-stopped
    ports:
      # Docker publishes a port past the host's firewall, so opening it is a choice: HUBLINE_ADDRESS=0.0.0.0.
      - "${HUBLINE_ADDRESS:-127.0.0.1}:9090:9090"
    volumes:
      - data:/var/lib/hubline-cloud
      - ./cloud.toml:/etc/hubline/cloud.toml:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, curl, --fail, --silent, --insecure, "https://127.0.0.1:9090/healthz"]
      interval: 10s
      start_period: 1m

volumes:
  # The store, and the key to it.
  data:
