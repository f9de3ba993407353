# From the root of the repository: docker build -f deploy/docker/Dockerfile -t stowmq .
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=debian:trixie-slim

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
RUN export GOOS=$TARGETOS GOARCH=$TARGETARCH && make build VERSION=$VERSION && deploy/notices bin/notices

FROM $BASE_IMAGE
# 999 is the id in RabbitMQ's image, so that its volumes and key files stay readable.
# Compose files know that user, and its configuration's directory, by RabbitMQ's names.
RUN groupadd --system --gid 999 stowmq \
 && useradd --system --uid 999 --gid stowmq --home-dir /var/lib/rabbitmq --no-create-home stowmq \
 && groupadd --system --non-unique --gid 999 rabbitmq \
 && useradd --system --non-unique --uid 999 --gid rabbitmq --home-dir /var/lib/rabbitmq --no-create-home rabbitmq \
 && install -d -o stowmq -g stowmq -m 1777 /var/lib/rabbitmq \
 && install -d -o stowmq -g stowmq /etc/rabbitmq /etc/rabbitmq/conf.d \
 && for tool in rabbitmqctl rabbitmq-diagnostics rabbitmq-plugins rabbitmq-queues rabbitmq-upgrade; do ln -s stowmq /usr/local/bin/$tool; done \
 && for name in docker-entrypoint.sh rabbitmq-server; do ln -s ../lib/stowmq/entrypoint /usr/local/bin/$name; done
COPY --from=build /src/bin/stowmq /usr/local/bin/
# Links and login back ends verify their servers against these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/notices /usr/share/doc/stowmq/notices
COPY deploy/docker/entrypoint deploy/docker/defaults.conf /usr/local/lib/stowmq/

ENV STOWMQ_DATA_DIR=/var/lib/rabbitmq/stowmq
VOLUME /var/lib/rabbitmq
EXPOSE 5671 5672 15671 15672 15691 15692
HEALTHCHECK --interval=10s --start-period=60s CMD ["stowmq", "ctl", "-q", "check_running"]
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["rabbitmq-server"]
