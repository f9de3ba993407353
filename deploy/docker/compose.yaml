# RABBITMQ_DEFAULT_PASS=... docker compose -f deploy/docker/compose.yaml up
name: stowmq

services:
  stowmq:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    image: stowmq
    hostname: stowmq
    environment:
      RABBITMQ_DEFAULT_USER: ${RABBITMQ_DEFAULT_USER:-admin}
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_DEFAULT_PASS:?choose a password for the first user}
    ports:
      - "5672:5672"
      - "15672:15672"
    volumes:
      - data:/var/lib/rabbitmq
    restart: unless-stopped
    stop_grace_period: 2m

volumes:
  data:
