//go:build clients

// Package clients drives a broker with AMQP libraries from other languages. Run
// it through clients/run, which installs them.
//
// Each program is given AMQP_URL and QUEUE, and makes its own assertions. For one
// of AMQP 0-9-1, QUEUE is an empty durable queue whose name also prefixes all that
// the program declares, and it ends by publishing "done" there. One of AMQP 1.0
// goes on a tour.
package clients

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

const (
	urlEnv       = "STOWMQ_TEST_URL"
	programLimit = 3 * time.Minute
	// Debian's packages are visible only to Debian's interpreter.
	python    = "/usr/bin/python3"
	classpath = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar"
)

func TestMain(m *testing.M) { proc.Main(m) }

func TestClients(t *testing.T) {
	for name, command := range map[string][]string{
		"pika":        {python, "python/with_pika.py"},
		"aio-pika":    {python, "python/with_aio_pika.py"},
		"celery":      {python, "python/with_celery.py"},
		"java":        java("features"),
		"bunny":       {"/usr/bin/ruby", "ruby/with_bunny.rb"},
		"php-amqplib": {"/usr/bin/php", "php/with_amqplib.php"},
		"amqplib":     {"node", "node/with_amqplib.mjs"},
	} {
		t.Run(name, func(t *testing.T) {
			url := os.Getenv(urlEnv)
			if url == "" {
				url = proc.Start(t, proc.Options{}).URL
			}
			drive(t, url, command, func(line string) { t.Log(line) })
		})
	}
}

func TestJavaThroughARestart(t *testing.T) {
	if os.Getenv(urlEnv) != "" {
		t.Skip("only a broker that this test started may be restarted")
	}
	broker := proc.Start(t, proc.Options{})
	broker.Args = []string{"--amqp-addr", broker.Addr}
	restarts := 0
	drive(t, broker.URL, java("restart"), func(line string) {
		require.Equal(t, "restart the broker", line)
		broker.Restart()
		restarts++
	})
	require.Equal(t, 1, restarts)
}

func java(scenario string) []string {
	return []string{"java", "-XX:TieredStopAtLevel=1", "-cp", classpath, "java/WithJavaClient.java", scenario}
}

func uniqueName() string { return "clients-" + strings.ToLower(rand.Text()[:8]) }

func removeAfter(t *testing.T, url, queue string) {
	t.Cleanup(func() {
		conn, err := amqp091.Dial(url)
		require.NoError(t, err)
		defer conn.Close()
		_, err = must(conn.Channel())(t).QueueDelete(queue, false, false, false)
		require.NoError(t, err)
	})
}

// drive runs a program of AMQP 0-9-1, and checks what it left behind.
func drive(t *testing.T, url string, command []string, onLine func(string)) {
	queue := amqptest.Dial(t, url).DurableQueue(uniqueName(), nil)
	removeAfter(t, url, queue)
	runProgram(t, url, queue, command, func(line string, _ io.Writer) { onLine(line) })
	// The program's connections are closed, so whatever it had not acked is back.
	amqptest.Dial(t, url).Expect(queue, "done")
}

// runProgram passes each line that the program prints to onLine, with its standard input.
func runProgram(t *testing.T, url, queue string, command []string, onLine func(line string, reply io.Writer)) {
	ctx, cancel := context.WithTimeout(t.Context(), programLimit)
	defer cancel()
	program := exec.CommandContext(ctx, command[0], command[1:]...)
	program.Env = append(os.Environ(), "AMQP_URL="+url, "QUEUE="+queue, "PYTHONDONTWRITEBYTECODE=1", "PYTHONOPTIMIZE=")
	// A program that hangs is killed with its children, such as Celery's worker.
	program.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	program.Cancel = func() error { return syscall.Kill(-program.Process.Pid, syscall.SIGKILL) }
	var stderr bytes.Buffer
	program.Stderr = &stderr
	stdin, stdout := must(program.StdinPipe())(t), must(program.StdoutPipe())(t)
	require.NoError(t, program.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		onLine(lines.Text(), stdin)
	}
	if err := program.Wait(); err != nil {
		t.Fatalf("%v: %v\n%s", command, err, &stderr)
	}
}
