package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

type named struct {
	Name string `json:"name"`
}

// connect finds both brokers and the vhosts to migrate, and changes nothing but a local source's logins.
func (m *migration) connect(ctx context.Context) (err error) {
	m.source, err = findPeer("--from", m.From, m.DataDir)
	if err != nil {
		return err
	}
	m.target, err = findPeer("--to", m.To, m.DataDir)
	if err != nil {
		return err
	}
	m.source.access.grants, m.target.access.grants = m.source.isLocal(), true
	if err := cmp.Or(m.source.greet(ctx), m.target.greet(ctx)); err != nil {
		return err
	}
	if !m.source.isStowMQ() && !m.target.isStowMQ() {
		return fmt.Errorf("the source or the target must be StowMQ, and they are %s and %s", m.source, m.target)
	}
	if m.source.vhost != "" && !slices.Contains(m.VHosts, m.source.vhost) {
		m.VHosts = append(slices.Clip(m.VHosts), m.source.vhost)
	}
	if v := m.target.vhost; v != "" && !slices.Equal(m.VHosts, []string{v}) {
		return errors.New("a vhost keeps its name, so leave it out of the target's URL")
	}
	vhosts, err := m.listVHosts(ctx)
	if err != nil {
		return err
	}
	if err := m.checkSource(ctx, vhosts); err != nil {
		return err
	}
	return m.checkSelection(ctx, vhosts)
}

// listVHosts returns the source's vhosts that are to be migrated.
func (m *migration) listVHosts(ctx context.Context) (names []string, err error) {
	var all []named
	if err := m.source.get(ctx, path("vhosts")+"?columns=name", &all); err != nil {
		return nil, fmt.Errorf("--from: list vhosts: %w", err)
	}
	for _, wanted := range m.VHosts {
		if !slices.Contains(all, named{wanted}) {
			return nil, fmt.Errorf("the source has no vhost '%s'", wanted)
		}
	}
	for _, v := range all {
		if m.covers(v.Name) {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (m *migration) covers(vhost string) bool {
	return len(m.VHosts) == 0 || slices.Contains(m.VHosts, vhost)
}

// checkSource logs in to any one vhost, to see that the source is one broker and not the target.
func (m *migration) checkSource(ctx context.Context, vhosts []string) error {
	var conn *amqp091.Connection
	err := errors.New("the source has no vhosts")
	for _, vhost := range vhosts {
		conn, err = m.source.dial(ctx, vhost, amqp091.Table{})
		if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
			return fmt.Errorf("%w: if that is the wrong address, give it in --from or --from-amqp", err)
		} else if err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if m.target.isStowMQ() {
		switch same, err := m.target.serves(ctx, m.source.label); {
		case err != nil:
			return err
		case same:
			return errors.New("the source and the target are the same broker or cluster")
		}
	}
	return m.source.checkSame(ctx, conn)
}

func (m *migration) close(ctx context.Context) {
	for _, p := range []*peer{m.source, m.target} {
		if p == nil {
			continue
		}
		p.closeConns()
		if p.access.ownUser != "" {
			m.deleteUser(ctx, p, p.access.ownUser)
		}
		p.client.CloseIdleConnections()
	}
}
