package loadgen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// probeEvery is how often a node is asked whether it still answers.
const probeEvery = 250 * time.Millisecond

// node is the broker behind one URL.
type node struct {
	endpoint
	driver driver
}

// nodes are one broker, or several of one cluster.
type nodes []*node

func parseNodes(options Options) (all nodes, err error) {
	for _, url := range slices.Concat([]string{options.URL}, options.MoreURLs) {
		n := &node{}
		n.endpoint, err = parseEndpoint(url, options.Timeout)
		if err != nil {
			return nil, err
		}
		n.driver, err = n.endpoint.driver(options.Driver)
		if err != nil {
			return nil, err
		}
		all = append(all, n)
	}
	return all, nil
}

func (all nodes) addresses() string {
	var addresses []string
	for _, n := range all {
		addresses = append(addresses, n.address())
	}
	return strings.Join(addresses, ", ")
}

// openAny connects to every node at once and keeps the first that answers, so
// that a node which hangs costs no time.
func (all nodes) openAny(ctx context.Context) (first *libraryConn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn *libraryConn
		err  error
	}
	attempts := make(chan attempt)
	for _, n := range all {
		go func() {
			conn, err := n.openLibrary(ctx)
			attempts <- attempt{conn, err}
		}()
	}
	for range all {
		switch a := <-attempts; {
		case a.err != nil:
			err = errors.Join(err, a.err)
		case first != nil:
			a.conn.close()
		default:
			first = a.conn
			cancel()
		}
	}
	if first == nil {
		return nil, err
	}
	return first, nil
}

// identify returns what the nodes are, and checks that each has a queue that was
// declared through the first. A stranger would confirm messages that it cannot
// route, and they would count as lost.
func (all nodes) identify(ctx context.Context, queue string) (string, error) {
	var products []string
	for _, n := range all {
		conn, err := n.openLibrary(ctx)
		if err != nil {
			return "", err
		}
		_, err = conn.channel.QueueDeclarePassive(queue, true, false, false, false, nil)
		conn.close()
		if err != nil {
			return "", fmt.Errorf("all URLs must lead to one vhost of one cluster, but %s does not see the queue declared at %s: %w",
				n.address(), all[0].address(), err)
		}
		if product := conn.product(); !slices.Contains(products, product) {
			products = append(products, product)
		}
	}
	return strings.Join(products, " and "), nil
}

// patience is how long one node may be silent before the run goes on without it.
// That leaves clients most of the run's timeout to find another.
func patience(timeout time.Duration) time.Duration { return (timeout / 3).Round(time.Millisecond) }

// watch calls silent whenever the node has left a request unanswered for longer
// than the run's patience. A machine that freezes or loses power closes no socket, and
// the lean driver has no heartbeats. Any other failure the clients see themselves.
func (n *node) watch(ctx context.Context, silent func()) {
	var conn *libraryConn
	for sleep(ctx, probeEvery) == nil {
		limited, cancel := context.WithTimeout(ctx, patience(n.timeout))
		conn = n.probe(limited, conn)
		if conn == nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
			silent()
		}
		cancel()
	}
	if conn != nil {
		conn.close()
	}
}

// probe makes a request, on a new connection if conn is nil. It returns the
// connection for the next one, or nil if this one failed.
func (n *node) probe(ctx context.Context, conn *libraryConn) *libraryConn {
	if conn == nil {
		conn, _ = n.openLibrary(ctx)
		return conn
	}
	defer context.AfterFunc(ctx, conn.abort)()
	if conn.channel.Qos(0, 0, false) != nil {
		conn.abort()
		return nil
	}
	return conn
}
