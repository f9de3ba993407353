package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
)

const (
	maxCallSize  = 256 << 20
	maxIdleCalls = 4 // connections kept per node and service
)

// A CallError is an error that the called node returned. Any other error from
// a call leaves open whether the node acted on it.
type CallError struct{ Text string }

func (e *CallError) Error() string { return e.Text }

type callTarget struct {
	node    uint32
	service string
}

type reply struct {
	Value json.RawMessage `json:",omitempty"`
	Error *CallError      `json:",omitempty"`
}

// Calls makes a Handler that answers JSON requests with serve. Its context ends
// when the caller gives up or is lost.
func Calls[Request, Response any](serve func(context.Context, Identity, Request) (Response, error)) Handler {
	return func(c net.Conn, peer Identity) {
		ctx, cancel := context.WithCancel(context.Background())
		requests := make(chan []byte)
		go func() {
			defer close(requests)
			defer cancel()
			for {
				payload, err := ReadFrame(c, nil, maxCallSize)
				if err != nil {
					return
				}
				requests <- payload
			}
		}()
		answer := func(payload []byte) (json.RawMessage, error) {
			var request Request
			if err := json.Unmarshal(payload, &request); err != nil {
				return nil, fmt.Errorf("malformed request: %w", err)
			}
			response, err := serve(ctx, peer, request)
			if err != nil {
				return nil, err
			}
			return json.Marshal(response)
		}
		for payload := range requests {
			value, err := answer(payload)
			r := reply{Value: value}
			if err != nil {
				r.Error = &CallError{err.Error()}
			}
			if writeJSON(c, r) != nil {
				c.Close() // which ends the requests
			}
		}
	}
}

// Call sends a request to a member's service that is served by Calls, on a
// pooled connection, and waits for the response. It never sends twice.
func Call[Response, Request any](ctx context.Context, n *Node, node uint32, service string, request Request) (response Response, err error) {
	target := callTarget{node, service}
	c := n.takeIdle(target)
	if c == nil {
		c, err = n.dialMember(ctx, node, service)
		if err != nil {
			return response, err
		}
	}
	r, err := exchange(ctx, c, request)
	if err != nil || !n.keepIdle(target, c) {
		_ = c.Close()
	}
	return decodeReply[Response](r, err)
}

// CallAddr is Call for whichever node listens at addr.
func CallAddr[Response, Request any](ctx context.Context, n *Node, addr, service string, request Request) (response Response, err error) {
	c, err := n.DialAddr(ctx, addr, service)
	if err != nil {
		return response, err
	}
	defer c.Close()
	return decodeReply[Response](exchange(ctx, c, request))
}

func exchange[Request any](ctx context.Context, c net.Conn, request Request) (r reply, err error) {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	err = writeJSON(c, request)
	if err == nil {
		r, err = readJSON[reply](c, maxCallSize)
	}
	if !stop() {
		err = ctx.Err()
	}
	return r, err
}

func decodeReply[Response any](r reply, err error) (Response, error) {
	var response Response
	switch {
	case err != nil:
	case r.Error != nil:
		err = r.Error
	default:
		err = json.Unmarshal(r.Value, &response)
	}
	return response, err
}

func (n *Node) takeIdle(target callTarget) *conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	for idle := n.idle[target]; len(idle) > 0; idle = n.idle[target] {
		c := idle[len(idle)-1]
		n.idle[target] = idle[:len(idle)-1]
		if _, open := n.conns[c]; open {
			return c
		}
	}
	return nil
}

func (n *Node) keepIdle(target callTarget, c *conn) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.idle[target]) == maxIdleCalls {
		return false
	}
	n.idle[target] = append(n.idle[target], c)
	return true
}
