version: "2"

run:
  tests: true
  build-tags: [clients, ansible, parity, links, slowdisk, helm, haproxy, logins]
  timeout: 10m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports point from front to cluster, to broker, to the storage and to model. Within the
    # broker they point from broker to mover, routing, history and queue. A name stands for all
    # that it begins, unless it ends in $.
    depguard:
      rules:
        leaves:
          files: ["**/internal/amqp/**", "**/internal/amqp10/**", "**/internal/clientsock/**", "**/internal/codec/**", "**/internal/rangeset/**", "**/internal/packedmap/**", "**/internal/vfs/**", "**/internal/auth/**", "**/internal/alarm/**", "**/internal/await/**", "**/internal/federation/**", "**/internal/listenaddr/**", "**/wal/*.go", "**/router/*.go", "**/netio/*.go", "**/confirm/*.go", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/model, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/store, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/broker, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/cluster, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/lazyqueue, desc: it lies above this package}
        model:
          files: ["**/internal/model/**", "**/internal/mgmtapi/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/store, desc: the rules import no storage}
            - {pkg: github.com/stowmq/stowmq/lazyqueue, desc: the rules import no storage}
            - {pkg: github.com/stowmq/stowmq/wal, desc: the rules import no storage}
            - {pkg: github.com/stowmq/stowmq/internal/broker, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/cluster, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: it lies above this package}
        storage:
          files: ["**/internal/store/**", "**/lazyqueue/*.go", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/broker, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/cluster, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: it lies above this package}
        archive:
          files: ["**/internal/store/archive/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/store$, desc: ctl reads archives and links no storage}
            - {pkg: github.com/stowmq/stowmq/internal/store/dedup, desc: ctl reads archives and links no storage}
            - {pkg: github.com/stowmq/stowmq/internal/store/schedule, desc: ctl reads archives and links no storage}
            - {pkg: github.com/stowmq/stowmq/internal/model/message, desc: ctl reads archives and links no storage}
            - {pkg: github.com/stowmq/stowmq/lazyqueue, desc: ctl reads archives and links no storage}
            - {pkg: github.com/stowmq/stowmq/wal, desc: ctl reads archives and links no storage}
        transport:
          files: ["**/internal/cluster/peer/**", "**/internal/cluster/consensus/**", "**/internal/cluster/remote/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/broker, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/cluster$, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/cluster/replica, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: it lies above this package}
        queue:
          files: ["**/internal/broker/queue/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/broker$, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/broker/history, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/broker/routing, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/broker/mover, desc: it lies above this package}
        history:
          files: ["**/internal/broker/history/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/broker$, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/broker/routing, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/broker/mover, desc: it lies above this package}
        routing:
          files: ["**/internal/broker/routing/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/broker$, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/broker/mover, desc: it lies above this package}
        mover:
          files: ["**/internal/broker/mover/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/broker$, desc: it lies above this package}
        broker:
          files: ["**/internal/broker/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/cluster$, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/cluster/replica, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/cluster/consensus, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/backup, desc: it lies above this package}
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: it lies above this package}
        replica:
          files: ["**/internal/cluster/replica/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/broker$, desc: of the broker a replica knows only the queue}
            - {pkg: github.com/stowmq/stowmq/internal/broker/history, desc: of the broker a replica knows only the queue}
            - {pkg: github.com/stowmq/stowmq/internal/broker/routing, desc: of the broker a replica knows only the queue}
            - {pkg: github.com/stowmq/stowmq/internal/broker/mover, desc: of the broker a replica knows only the queue}
            - {pkg: github.com/stowmq/stowmq/internal/cluster$, desc: of the broker a replica knows only the queue}
        cluster:
          files: ["**/internal/cluster/**", "**/internal/backup/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: it lies above this package}
        linking:
          files: ["**/internal/linking/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: it lies above this package}
        below-linking:
          files: ["**/internal/cluster/**", "**/internal/broker/**", "**/internal/store/**", "**/internal/model/**", "**/internal/tools/**", "!**/*test/*.go", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/linking, desc: it lies above this package}
        endpoint:
          files: ["**/internal/front/endpoint/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/front/amqp091, desc: the endpoint knows no protocol}
            - {pkg: github.com/stowmq/stowmq/internal/front/amqp10, desc: the endpoint knows no protocol}
            - {pkg: github.com/stowmq/stowmq/internal/front/amqpport, desc: the endpoint knows no protocol}
            - {pkg: github.com/stowmq/stowmq/internal/front/mgmt, desc: the endpoint knows no protocol}
            - {pkg: github.com/stowmq/stowmq/internal/front/telemetry, desc: the endpoint knows no protocol}
        tools:
          files: ["**/internal/tools/**", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/store$, desc: tools import no storage}
            - {pkg: github.com/stowmq/stowmq/internal/store/dedup, desc: tools import no storage}
            - {pkg: github.com/stowmq/stowmq/internal/store/schedule, desc: tools import no storage}
            - {pkg: github.com/stowmq/stowmq/internal/model/message, desc: tools import no storage}
            - {pkg: github.com/stowmq/stowmq/lazyqueue, desc: tools import no storage}
            - {pkg: github.com/stowmq/stowmq/wal, desc: tools import no storage}
            - {pkg: github.com/stowmq/stowmq/internal/broker, desc: tools are clients}
            - {pkg: github.com/stowmq/stowmq/internal/cluster, desc: tools are clients}
            - {pkg: github.com/stowmq/stowmq/internal/backup, desc: tools are clients}
            - {pkg: github.com/stowmq/stowmq/internal/front, desc: tools are clients}
        assembly:
          files: ["$all", "!**/cmd/**", "!**/internal/test/**", "!**/*test/*.go", "!**/simnet/*.go", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/server$, desc: only commands and tests assemble a broker}
        tests:
          files: ["$all", "!**/internal/test/**", "!**/*test/*.go", "!**/simnet/*.go", "!**/benchmarks/bounds/*.go", "!**/benchmarks/shovel/*.go", "!$test"]
          deny:
            - {pkg: github.com/stowmq/stowmq/internal/test/, desc: only tests and their helpers import this}
    errcheck:
      # A file's Close is checked; a socket's tells nothing that can be acted on.
      exclude-functions:
        - (net.Conn).Close
        - (net.Listener).Close
        - (io.ReadCloser).Close
    govet:
      enable:
        - nilness
        - unusedwrite
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - float-compare # counters decoded from JSON are exact
        - require-error
  exclusions:
    generated: strict
    paths:
      - node_modules
    rules:
      - path: _test\.go
        linters: [errcheck]
        text: \.Close` is not checked

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
