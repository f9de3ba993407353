package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// damageRig is a broker with two queues of numbered messages, whose bodies can
// be found in its files because they do not compress.
type damageRig struct {
	*proc.Broker
	t *testing.T
}

const (
	perDamagedQueue = 100
	damageBatch     = 20
	// victim is the message whose block is damaged. It is in neither the first nor the last commit.
	victim = 50
)

var damagedQueues = []string{"orders", "bystander"}

func damageBody(queue string, n int) []byte {
	return append(amqptest.Noise(uint64(len(queue)*1000+n), 2000), strconv.Itoa(n)...)
}

func newDamageRig(t *testing.T) *damageRig {
	r := &damageRig{Broker: proc.Start(t, proc.Options{DataDir: t.TempDir()}), t: t}
	c := amqptest.Dial(t, r.URL)
	for _, queue := range damagedQueues {
		c.DurableQueue(queue, nil)
		var batch []amqp.Publishing
		for n := range perDamagedQueue {
			batch = append(batch, amqptest.Persistent(string(damageBody(queue, n))))
			if len(batch) == damageBatch {
				c.SendMessages("", queue, batch...)
				batch = nil
			}
		}
	}
	return r
}

// run runs verify or repair, and checks its exit status.
func (r *damageRig) run(command string, want int) string {
	r.t.Helper()
	out, status := proc.Run(r.t, command, "--data-dir", r.DataDir)
	require.Equal(r.t, want, status, out)
	return out
}

func (r *damageRig) requireRefusal() {
	r.t.Helper()
	out, status := proc.Run(r.t, proc.ServeArgs(r.DataDir)...)
	require.Equal(r.t, 1, status, out)
	require.Contains(r.t, out, "stowmq repair")
}

// flip inverts one bit of a file, at the offset that find gives, unless that is
// negative. It returns the damaged contents.
func (r *damageRig) flip(path string, find func([]byte) int) []byte {
	data, err := os.ReadFile(path)
	require.NoError(r.t, err)
	offset := find(data)
	if offset < 0 {
		return nil
	}
	data[offset] ^= 0x10
	require.NoError(r.t, os.WriteFile(path, data, 0o600))
	return data
}

func (r *damageRig) flipVictim() (path string, damaged []byte) {
	segments, err := filepath.Glob(filepath.Join(r.DataDir, "*.log"))
	require.NoError(r.t, err)
	for _, path := range segments {
		if data := r.flip(path, func(data []byte) int { return bytes.Index(data, damageBody("orders", victim)[500:520]) }); data != nil {
			return path, data
		}
	}
	r.t.Fatal("no segment holds the message")
	return "", nil
}

func (r *damageRig) flipCheckpoint(name string) {
	r.flip(filepath.Join(r.DataDir, name), func(data []byte) int { return len(data) / 2 })
}

// missing reads a queue without acking, checks that what comes is intact and in
// order, and returns the numbers of the messages that do not come.
func (r *damageRig) missing(queue string) (gaps []int) {
	c := amqptest.Dial(r.t, r.URL)
	deliveries := c.Subscribe(queue, "", nil)
	for next := 0; next < perDamagedQueue; next++ {
		body := amqptest.Next(r.t, deliveries).Body
		for ; !bytes.Equal(body, damageBody(queue, next)); next++ {
			require.Less(r.t, next, perDamagedQueue, "a delivery is damaged, repeated or out of order")
			gaps = append(gaps, next)
		}
	}
	c.Must(c.Conn.Close())
	return gaps
}

func (r *damageRig) requireKept(report, path string, damaged []byte) {
	kept := regexp.MustCompile(`Kept: (` + regexp.QuoteMeta(path) + `.*)`).FindStringSubmatch(report)
	require.NotNil(r.t, kept, report)
	data, err := os.ReadFile(kept[1])
	require.NoError(r.t, err)
	require.True(r.t, bytes.Equal(damaged, data), "the kept file is not the damaged original")
}

func readable(lost int) string {
	return fmt.Sprintf("Readable: %d message(s)", len(damagedQueues)*perDamagedQueue-lost)
}

func TestDamageInAColdBlockCostsOnlyThatBlock(t *testing.T) {
	r := newDamageRig(t)
	r.Restart() // the start's checkpoint leaves the segment behind it
	r.Stop()
	path, damaged := r.flipVictim()
	found := r.run("verify", 2)
	place := regexp.MustCompile(`Damaged: ` + regexp.QuoteMeta(path) + `, offset (\d+)`).FindStringSubmatch(found)
	require.NotNil(t, place, found)

	r.Restart()
	gaps := r.missing("orders")
	require.Contains(t, gaps, victim)
	assert.LessOrEqual(t, len(gaps), damageBatch)
	assert.Contains(t, found, fmt.Sprintf("Unreadable: %d message(s) of queue 'orders' in vhost '/'", len(gaps)))
	assert.NotContains(t, found, "bystander")
	assert.NotContains(t, found, "Incomplete")
	r.Stop()
	assert.Regexp(t, regexp.QuoteMeta(path)+`.*offset=`+place[1], r.Log())

	repaired := r.run("repair", 3)
	assert.Contains(t, repaired, fmt.Sprintf("Lost: %d message(s) of queue 'orders' in vhost '/'", len(gaps)))
	assert.Contains(t, repaired, readable(len(gaps)))
	r.requireKept(repaired, path, damaged)
	r.run("verify", 0)
	r.Restart()
	assert.Equal(t, gaps, r.missing("orders"))
	assert.Empty(t, r.missing("bystander"))
}

func TestDamageInTheTailStopsTheStartUntilRepair(t *testing.T) {
	r := newDamageRig(t)
	r.Kill()
	path, damaged := r.flipVictim()
	r.requireRefusal()
	assert.Contains(t, r.run("verify", 2), "Damaged: "+path+", offset ")
	repaired := r.run("repair", 3)
	r.requireKept(repaired, path, damaged)
	r.run("verify", 0)

	r.Restart()
	gaps := r.missing("orders")
	require.Contains(t, gaps, victim)
	assert.LessOrEqual(t, len(gaps), damageBatch)
	assert.Contains(t, repaired, fmt.Sprintf("Lost: %d message(s) of queue 'orders' in vhost '/'", len(gaps)))
	assert.Contains(t, repaired, readable(len(gaps)))
	assert.Contains(t, repaired, "Incomplete")
	assert.Empty(t, r.missing("bystander"))
}

func TestDamageInCheckpoints(t *testing.T) {
	for name, test := range map[string]struct {
		files        []string
		repairStatus int
		starts       bool
	}{
		"one, then a start":  {files: []string{"checkpoint.a"}, starts: true},
		"one, then a repair": {files: []string{"checkpoint.b"}},
		"both":               {files: []string{"checkpoint.a", "checkpoint.b"}, repairStatus: 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newDamageRig(t)
			r.Restart()
			r.Stop()
			for _, file := range test.files {
				r.flipCheckpoint(file)
				assert.Contains(t, r.run("verify", 2), file+", offset 0")
			}
			if len(test.files) == 2 {
				r.requireRefusal()
			}
			if !test.starts {
				assert.Contains(t, r.run("repair", test.repairStatus), readable(0))
			}
			r.Restart()
			for _, queue := range damagedQueues {
				assert.Empty(t, r.missing(queue))
			}
			r.Stop()
			r.run("verify", 0)
		})
	}
}

func TestVerifyAndRepairNeedAnIdleDataDirectory(t *testing.T) {
	r := newDamageRig(t)
	for _, command := range []string{"verify", "repair"} {
		assert.Contains(t, r.run(command, 1), "stop the broker first")
		out, status := proc.Run(t, command, "--data-dir", t.TempDir())
		assert.Equal(t, 1, status)
		assert.Contains(t, out, "holds no StowMQ data")
	}
	r.Kill()
	assert.Contains(t, r.run("verify", 0), readable(0))
	assert.Contains(t, r.run("repair", 0), "Nothing was changed")
}
