version: "2"

run:
  tests: true
  build-tags: [clients]
  timeout: 10m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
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
