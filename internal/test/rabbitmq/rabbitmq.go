// Package rabbitmq runs a real RabbitMQ on loopback, with its shovel and federation
// plugins, for the tests and the benchmark of links.
package rabbitmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// installationVariable names an installation, with rabbitmq-server in its bin.
	installationVariable = "STOWMQ_PARITY_RABBITMQ"
	// portVariable has the first of the ports that nodes take, four each.
	portVariable = "STOWMQ_LINKS_PORT"

	defaultPort  = 25780
	portsPerNode = 4
	startupWait  = 10 * time.Minute
	plugins      = "[rabbitmq_management, rabbitmq_shovel, rabbitmq_shovel_management, rabbitmq_federation, rabbitmq_federation_management, " +
		"rabbitmq_consistent_hash_exchange, rabbitmq_recent_history_exchange]."
)

var nodesMade atomic.Int64

// Node is a RabbitMQ process and its successors on the same data directory and ports.
type Node struct {
	URL     string // amqp://guest:guest@HOST:PORT/
	Addr    string // HOST:PORT of the AMQP listener
	HTTPURL string // http://HOST:PORT

	dir, bin string
	env      []string
	// mapper is Erlang's port mapper, which would otherwise be a daemon that outlives us.
	mapper, server *exec.Cmd
	exited         chan struct{}
}

// New prepares a node in an empty directory. Close must follow.
func New(dir string) (*Node, error) {
	installation := os.Getenv(installationVariable)
	if installation == "" {
		return nil, fmt.Errorf("%s is not set: use the make target", installationVariable)
	}
	port, err := strconv.Atoi(os.Getenv(portVariable))
	if err != nil {
		port = defaultPort
	}
	port += portsPerNode * int(nodesMade.Add(1)-1)
	n := &Node{dir: dir, bin: filepath.Join(installation, "bin"), Addr: fmt.Sprint("127.0.0.1:", port), HTTPURL: fmt.Sprint("http://127.0.0.1:", port+1)}
	n.URL = "amqp://guest:guest@" + n.Addr + "/"
	n.env = append(os.Environ(),
		"PATH="+n.bin+string(os.PathListSeparator)+os.Getenv("PATH"), "HOME="+dir, "LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1", fmt.Sprint("ERL_EPMD_PORT=", port+3), fmt.Sprint("RABBITMQ_DIST_PORT=", port+2),
		fmt.Sprintf("RABBITMQ_NODENAME=links%d@localhost", port), "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-setcookie "+rand.Text(),
		"RABBITMQ_CONFIG_FILE="+n.path("rabbitmq.conf"), "RABBITMQ_ENABLED_PLUGINS_FILE="+n.path("plugins"),
		"RABBITMQ_MNESIA_BASE="+n.path("data"), "RABBITMQ_LOG_BASE="+n.path("log"),
	)
	settings := fmt.Sprintf("listeners.tcp.1 = %s\nmanagement.tcp.ip = 127.0.0.1\nmanagement.tcp.port = %d\ndistribution.listener.interface = 127.0.0.1\n", n.Addr, port+1)
	err = errors.Join(os.WriteFile(n.path("rabbitmq.conf"), []byte(settings), 0o600), os.WriteFile(n.path("plugins"), []byte(plugins), 0o600))
	if err != nil {
		return nil, err
	}
	n.mapper = n.command("epmd")
	return n, n.mapper.Start()
}

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *Node) command(program string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), filepath.Join(n.bin, program))
	cmd.Env, cmd.Dir = n.env, n.dir
	return cmd
}

// Start starts a process, and waits until it serves or ctx ends.
func (n *Node) Start(ctx context.Context) error {
	output, err := os.Create(n.path("output"))
	if err != nil {
		return err
	}
	cmd, exited := n.command("rabbitmq-server"), make(chan struct{})
	// The script starts Erlang as its child, so Kill needs a group of their own.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	err = cmd.Start()
	_ = output.Close() // only the child writes to it, through its own descriptor
	if err != nil {
		return err
	}
	n.server, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it is only ever killed
		close(exited)
	}()
	ctx, cancel := context.WithTimeout(ctx, startupWait)
	defer cancel()
	for {
		text, _ := os.ReadFile(n.path("output")) // a failed read is tried again
		if strings.Contains(string(text), "completed with") {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-exited:
			return fmt.Errorf("RabbitMQ did not start:\n%s", text)
		case <-ctx.Done():
			return fmt.Errorf("RabbitMQ did not start: %w", ctx.Err())
		}
	}
}

// HasRegistered tells whether a quorum queue whose name contains a text would survive Kill.
// RabbitMQ writes its register of them a moment after it has answered the declare, and has
// confirmed publishes. A queue that is missing there comes back empty and with no leader.
func (n *Node) HasRegistered(text string) bool {
	paths, _ := filepath.Glob(n.path("data/*/quorum/*/names.dets")) // the pattern is valid
	return slices.ContainsFunc(paths, func(path string) bool {
		register, _ := os.ReadFile(path) // one that cannot be read names no queue
		return strings.Contains(string(register), text)
	})
}

// Kill sends SIGKILL, if the node runs.
func (n *Node) Kill() {
	if n.server != nil {
		_ = syscall.Kill(-n.server.Process.Pid, syscall.SIGKILL) // fails only if it has ended
		<-n.exited
		n.server = nil
	}
}

// Close ends the node's processes. The directory is the caller's to remove.
func (n *Node) Close() {
	n.Kill()
	_ = n.mapper.Process.Kill() // as above
	_ = n.mapper.Wait()         // reports the kill
}
