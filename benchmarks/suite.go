package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stowmq/stowmq/loadgen"
)

// brokerTimeout is generous, since a peer may be slow to recover from a row.
const brokerTimeout = time.Minute

const (
	ownName, baselineName = "StowMQ", "baseline"
	baselineContestant    = 1
	quorumNodes           = 3
)

// suite is one invocation.
type suite struct {
	binary, baseline, out          string
	slowBinary, slowBaseline       string
	peers, peerPIDs, rowNames      []string
	nodes, rounds                  int
	duration, warmup, longDuration time.Duration
	stdout, progress               io.Writer
}

func (s *suite) run(ctx context.Context) error {
	rows, err := s.rows()
	if err != nil {
		return err
	}
	peers, err := s.peerBrokers()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.out, 0o755); err != nil {
		return err
	}
	var measurements []measurement
	for _, stage := range s.stages(rows) {
		if err == nil {
			var more []measurement
			more, err = s.runStage(ctx, stage, peers)
			measurements = append(measurements, more...)
		}
	}
	if len(measurements) == 0 {
		return err
	}
	// What was measured before a failure is still worth having.
	r := report{rows: rows, measurements: measurements, machine: describeMachine(), nodes: s.nodes, hasBaseline: s.baseline != "", incomplete: err != nil}
	return errors.Join(err, r.write(s.out, s.stdout))
}

// stage is the rows that run on one start of the brokers.
type stage struct {
	setup
	rows []row
}

// setup is how the brokers are started.
type setup struct {
	nodes     int
	syncDelay time.Duration
	// logSuffix keeps its logs from replacing those of another stage.
	logSuffix string
}

func (s *suite) stages(rows []row) (stages []stage) {
	for _, r := range rows {
		needs := s.setupFor(r)
		i := slices.IndexFunc(stages, func(st stage) bool { return st.setup == needs })
		if i < 0 {
			i, stages = len(stages), append(stages, stage{setup: needs})
		}
		stages[i].rows = append(stages[i].rows, r)
	}
	return stages
}

// setupFor gives the quorum rows clusters of their own when two lone brokers are
// compared, and on a slow disk, so that one run covers both ways of using them.
func (s *suite) setupFor(r row) setup {
	needs := setup{nodes: s.nodes, syncDelay: r.syncDelay}
	if s.nodes == 1 && (r.group == groupSlowQuorum || r.group == groupQuorum && s.baseline != "") {
		needs.nodes, needs.logSuffix = quorumNodes, "-cluster"
	}
	if r.syncDelay > 0 {
		needs.logSuffix += "-" + r.syncDelay.String()
	}
	return needs
}

func (s *suite) runStage(ctx context.Context, stage stage, peers []*broker) (_ []measurement, err error) {
	binary, baseline := s.binary, s.baseline
	if stage.syncDelay > 0 {
		// A peer's disk is not ours to slow down.
		binary, baseline, peers = cmp.Or(s.slowBinary, binary), cmp.Or(s.slowBaseline, baseline), nil
	}
	var started []*broker
	for _, own := range []struct{ name, binary string }{{"stowmq", binary}, {baselineName, baseline}} {
		if own.binary == "" {
			continue
		}
		b, stop, startErr := startStowMQ(ctx, own.binary, s.out, own.name+stage.logSuffix, stage.nodes, stage.syncDelay)
		if own.name == baselineName && errors.Is(startErr, errNoSyncDelay) {
			continue // the report says so
		}
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		started = append(started, b)
	}
	return s.measureAll(ctx, stage.rows, started, peers)
}

func (s *suite) rows() ([]row, error) {
	if s.nodes < 1 {
		return nil, fmt.Errorf("nodes must be at least 1, not %d", s.nodes)
	}
	if s.slowBaseline != "" && s.baseline == "" {
		return nil, errors.New("--slow-baseline needs --baseline")
	}
	if s.rounds < 1 {
		return nil, fmt.Errorf("rounds must be at least 1, not %d", s.rounds)
	}
	rows, err := selectRows(s.rowNames)
	for i := range rows {
		w := &rows[i].workload
		w.Warmup, w.Duration = s.warmup, s.duration
		switch rows[i].group {
		case groupLong:
			w.Duration = s.longDuration
		case groupStream:
			w.Warmup = 0
		}
		if err := w.Validate(); err != nil {
			return nil, err
		}
	}
	return rows, err
}

func (s *suite) peerBrokers() (peers []*broker, err error) {
	if len(s.peerPIDs) > len(s.peers) {
		return nil, fmt.Errorf("%d process ids were given for %d peers", len(s.peerPIDs), len(s.peers))
	}
	for _, url := range s.peers {
		peers = append(peers, &broker{url: url})
	}
	for i, pids := range s.peerPIDs {
		for text := range strings.SplitSeq(pids, "+") {
			pid, err := strconv.ParseInt(text, 10, 32)
			if err == nil {
				err = peers[i].watch(int(pid))
			}
			if err != nil {
				return nil, fmt.Errorf("peer process %q: %w", text, err)
			}
		}
	}
	return peers, nil
}

// measureAll has the brokers take turns within each row, and changes who goes
// first each round, so that a machine whose speed drifts treats them alike. The
// long row runs once, last, and not on the peers.
func (s *suite) measureAll(ctx context.Context, rows []row, started, peers []*broker) (all []measurement, err error) {
	brokers := slices.Concat(started, peers)
	for round := range s.rounds {
		for _, r := range rows {
			for turn := range brokers {
				contestant := (turn + round) % len(brokers)
				if r.group == groupLong && (contestant >= len(started) || round != s.rounds-1) {
					continue
				}
				m, err := measure(ctx, r, brokers[contestant])
				if err != nil {
					return all, fmt.Errorf("%s on %s: %w", r.name, s.contestantName(contestant), err)
				}
				m.Contestant = contestant
				if s.baseline != "" && contestant == baselineContestant {
					m.Broker = baselineName
				}
				all = append(all, m)
				_, _ = fmt.Fprintf(s.progress, "round %d/%d  %-22s %-16s %10s msg/s  p99 %s  client %.2f cores\n", round+1, s.rounds,
					r.name, m.Broker, loadgen.FormatRate(m.Rate), loadgen.FormatLatency(m.P99()), m.ClientCores)
			}
		}
	}
	return all, nil
}

func (s *suite) contestantName(contestant int) string {
	switch {
	case contestant == 0:
		return ownName
	case s.baseline != "" && contestant == baselineContestant:
		return baselineName
	case s.baseline != "":
		contestant--
	}
	return fmt.Sprintf("peer %d", contestant)
}
