package consensus

import (
	"errors"
	"fmt"
	"log/slog"

	"go.etcd.io/raft/v3"
)

// fault is a panic that halts one replica. Raft has no other way to hear that
// its log is unreadable, or to say that the log contradicts its peers.
type fault struct{ err error }

func catchFault(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = r.err
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// haltsReplica tells whether a result of Machine.Apply is a fault, and not an answer for the proposer.
func haltsReplica(verdict error) bool {
	return errors.Is(verdict, ErrCannotApply) || errors.Is(verdict, ErrDamaged)
}

// guard runs f, and halts the replica if f meets a fault.
func (g *Group) guard(f func()) {
	if err := catchFault(f); err != nil {
		g.halt(err)
	}
}

// checkStore stops a replica whose store applies nothing any more.
func (g *Group) checkStore() {
	if g.host.store.Err() != nil {
		panic(fault{ErrStopped})
	}
}

// halt ends the replica's part in the group.
func (g *Group) halt(cause error) {
	if g.fault != nil {
		return
	}
	if errors.Is(cause, ErrDamaged) {
		g.logger.Error("A replica is damaged and has stopped; it must be rebuilt from its peers", "error", cause)
	}
	if report := g.host.onCannotApply; report != nil && errors.Is(cause, ErrCannotApply) {
		report(g.id, cause)
	}
	g.fault, g.role, g.unsynced = cause, raft.StateFollower, nil
	g.cancel()
	g.setLeader(0, cause)
	g.failRequests(cause)
	g.log.evict(g.log.last())
	if !g.isDisbanded {
		g.broadcast(kindNotLeading)
	}
	g.setResting(true)
}

// raftLogger passes on only Raft's errors. The rest is routine, and too much for a thousand groups.
type raftLogger struct{ log *slog.Logger }

func (raftLogger) Debug(...any)            {}
func (raftLogger) Debugf(string, ...any)   {}
func (raftLogger) Info(...any)             {}
func (raftLogger) Infof(string, ...any)    {}
func (raftLogger) Warning(...any)          {}
func (raftLogger) Warningf(string, ...any) {}

func (l raftLogger) Error(v ...any)                 { l.log.Error("Raft reports an error", "error", fmt.Sprint(v...)) }
func (l raftLogger) Errorf(format string, v ...any) { l.Error(fmt.Sprintf(format, v...)) }
func (l raftLogger) Fatal(v ...any)                 { l.Panic(v...) }
func (l raftLogger) Fatalf(format string, v ...any) { l.Panicf(format, v...) }
func (l raftLogger) Panicf(format string, v ...any) { l.Panic(fmt.Sprintf(format, v...)) }
func (raftLogger) Panic(v ...any) {
	panic(fault{fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprint(v...))})
}
