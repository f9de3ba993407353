package backup_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/scenario"
)

// The target's node takes the backup, and each of its calls on the source's node is
// kept waiting while a message dies there. If the target has been captured by then
// and the source lets the message go, neither part has it.
func TestAClusterBackupHasTheDeadLettersThatAreOnTheMove(t *testing.T) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			gate := clustertest.NewGate("n0")
			c := clustertest.Start(t, 3, gate.Use)
			source, target := scenario.NewSite(t, queueType, c.Nodes[0].Broker), scenario.NewSite(t, queueType, c.Nodes[1].Broker)
			target.Declare("dead")
			client, bodies := source.Dial(0), amqptest.Numbers(1, 10)
			client.Send("", source.Declare("q", scenario.ToDead), bodies...)
			client.Must(client.Take("q").Reject(false))
			client.AwaitDepth("dead", 1)

			open := gate.Close()
			defer open()
			var file []byte
			taken := make(chan error, 1)
			go func() {
				var err error
				file, err = download(t, c.Nodes[1].HTTPURL)
				taken <- err
			}()
			moved := 1
			for len(taken) == 0 {
				select {
				case admit := <-gate.Waiting:
					moved++
					client.Must(client.Take("q").Reject(false))
					// A broker may keep the original until the backup has both queues.
					time.Sleep(300 * time.Millisecond)
					admit()
				case <-time.After(10 * time.Millisecond):
				}
			}
			require.NoError(t, <-taken)
			require.Greater(t, moved, 1, "no message died during the backup")
			client.AwaitDepth("dead", moved)

			_, revived := revive(t, file)
			found := map[string]bool{}
			target.Await(func() error {
				for _, body := range amqptest.Bodies(append(revived.Drain("q"), revived.Drain("dead")...)) {
					found[body] = true
				}
				for _, body := range bodies {
					if !found[body] {
						return fmt.Errorf("message %s is in neither queue of the backup", body)
					}
				}
				return nil
			})
		})
	}
}

// download is take for another goroutine than the test's.
func download(t *testing.T, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/api/backup", nil)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the backup was answered with %s", response.Status)
	}
	return io.ReadAll(response.Body)
}
