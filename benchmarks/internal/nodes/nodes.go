// Package nodes has the command lines with which the benchmarks start a lone
// StowMQ or a cluster on loopback, and their way to its HTTP API.
package nodes

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var startupLine = regexp.MustCompile(`Server startup complete.* amqp=(\S+).* http=(\S+).*\n`)

// ServeArgs returns the arguments that serve dataDir on free ports.
func ServeArgs(dataDir string, flags []string) []string {
	return append([]string{"serve", "--data-dir", dataDir, "--amqp-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"}, flags...)
}

// Listening finds a node's addresses in its log, once it serves.
func Listening(log []byte) (amqpAddr, httpAddr string, ready bool) {
	m := startupLine.FindSubmatch(log)
	if m == nil {
		return "", "", false
	}
	return string(m[1]), string(m[2]), true
}

// Flags returns, for each of count nodes, the flags that make them a cluster.
// It writes their secret into dir. A lone broker needs neither.
func Flags(dir string, count int) ([][]string, error) {
	flags := make([][]string, count)
	if count == 1 {
		return flags, nil
	}
	secret := filepath.Join(dir, "secret")
	peers := make([]string, count)
	for i := range peers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		peers[i] = fmt.Sprintf("n%d=%s", i, listener.Addr())
	}
	for i := range flags {
		flags[i] = []string{"--node-name", fmt.Sprint("n", i), "--peers", strings.Join(peers, ","), "--cluster-secret-file", secret}
	}
	return flags, os.WriteFile(secret, []byte(rand.Text()), 0o600)
}
