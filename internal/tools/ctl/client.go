package ctl

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/tools/terminal"
)

const packagedDataDir = "/var/lib/stowmq"

// client calls the HTTP API of the broker that serves a data directory.
type client struct {
	// ctx ends when the command's time is up.
	ctx context.Context //nolint:containedctx // A client lives for one command.
	// dirs are where the broker may be, in order of preference.
	dirs []string
	// socket connects to the process in one of them.
	socket func(ctx context.Context, dir string) (net.Conn, error)
	// relayTo, if not empty, is another node, to which the broker passes each request.
	relayTo string
	// remote, if not nil, is an HTTP port with a login, which takes the socket's place.
	remote *url.URL
	// lacksMajority is set once the node has said that it cannot reach one.
	lacksMajority bool
	// preview is nil but in a dry run, where it gathers what the requests would do.
	preview *preview.Preview
}

func newClient(ctx context.Context, dataDir string) client {
	if dir := cmp.Or(dataDir, os.Getenv(config.DataDirVariable)); dir != "" {
		return client{ctx: ctx, dirs: []string{dir}, socket: ctlsock.Dial}
	}
	return client{ctx: ctx, dirs: []string{"./data", packagedDataDir}, socket: ctlsock.Dial}
}

// standby returns a client of a process whose broker is booting or stopped.
func (c *client) standby() *client {
	return &client{ctx: c.ctx, dirs: c.dirs, socket: ctlsock.DialStandby}
}

var (
	errNotRunning = errors.New("no broker is running")
	errDenied     = errors.New("run this as the broker's user, or as root")
)

// dial also returns the data directory in which a broker answered.
func (c *client) dial() (net.Conn, string, error) {
	var denied error
	for _, dir := range c.dirs {
		conn, err := c.socket(c.ctx, dir)
		switch {
		case err == nil:
			return conn, dir, nil
		case c.ctx.Err() != nil:
			return nil, "", c.ctx.Err()
		case errors.Is(err, context.DeadlineExceeded): // the dialer reads the clock, so it can know before the context does
			return nil, "", context.DeadlineExceeded
		case errors.Is(err, fs.ErrPermission):
			denied = fmt.Errorf("permission to use %s is denied: %w", ctlsock.Path(dir), errDenied)
		}
	}
	if denied != nil {
		return nil, "", denied
	}
	return nil, "", fmt.Errorf("%w in %s: start it, or name its data directory with --data-dir or %s",
		errNotRunning, strings.Join(c.dirs, " or "), config.DataDirVariable)
}

// path returns the API's path with these segments. The last slash keeps an empty
// name from being taken for no name.
func path(segments ...string) string {
	p := "/api/"
	for _, s := range segments {
		p += url.PathEscape(s) + "/"
	}
	return p
}

// refusal is an answer that is not a success.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

func isMissing(err error) bool { return hasStatus(err, http.StatusNotFound) }

// badRequestAs gives an exit status to the broker's refusal of what the user has typed.
func badRequestAs(status int, err error) error {
	if hasStatus(err, http.StatusBadRequest) {
		return &failure{status, err.Error()}
	}
	return err
}

func ignoreMissing(err error) error {
	if isMissing(err) {
		return nil
	}
	return err
}

type response struct {
	header http.Header
	body   []byte
}

func (c *client) do(method, target string, header http.Header, body []byte) (response, error) {
	answer, err := c.open(method, target, header, body)
	if err != nil {
		return response{}, err
	}
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	if err == nil && c.previews(method) {
		err = c.addPreview(data)
	}
	return response{answer.Header, data}, err
}

func (c *client) previews(method string) bool { return c.preview != nil && method != http.MethodGet }

// open returns a success, whose body the caller reads and closes.
func (c *client) open(method, target string, header http.Header, body []byte) (*http.Response, error) {
	return c.stream(method, target, header, bytes.NewReader(body))
}

// stream is open for a body of any size.
func (c *client) stream(method, target string, header http.Header, body io.Reader) (*http.Response, error) {
	if c.previews(method) {
		target = asPreview(target)
	}
	if c.relayTo != "" {
		target = path("stowmq", "nodes", c.relayTo, "relay", target)
	}
	request, err := http.NewRequestWithContext(c.ctx, method, "http://localhost"+target, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Content-Type", "application/json")
	transport := http.Transport{
		DisableKeepAlives:  true,
		DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, _, err := c.dial()
			return conn, err
		},
	}
	if c.remote != nil {
		transport.DialContext = nil
		redirect(request, c.remote)
	}
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	c.lacksMajority = c.lacksMajority || answer.Header.Get(mgmtapi.NoMajorityHeader) != ""
	if answer.StatusCode < http.StatusMultipleChoices {
		return answer, nil
	}
	defer answer.Body.Close()
	var explained mgmtapi.Error
	_ = json.NewDecoder(answer.Body).Decode(&explained) // some refusals have only a status
	for _, q := range explained.Queues {
		explained.Reason += "\n" + terminal.Printable(q.Readable)
	}
	return nil, &refusal{answer.StatusCode, cmp.Or(explained.Reason, answer.Status)}
}

func get[T any](c *call, target string) (value T, err error) {
	err = c.read(target, &value)
	return value, err
}

func (c *client) read(target string, into any) error {
	r, err := c.do(http.MethodGet, target, nil, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(r.body, into)
}

func (c *client) post(target string) error {
	_, err := c.do(http.MethodPost, target, nil, nil)
	return err
}

func send[T any](c *call, method, target string, body T) error {
	data, err := json.Marshal(body)
	if err == nil {
		_, err = c.do(method, target, nil, data)
	}
	return err
}

func put[T any](c *call, target string, body T) error { return send(c, http.MethodPut, target, body) }

func (c *client) delete(target string) error {
	_, err := c.do(http.MethodDelete, target, nil, nil)
	return err
}
