package definitions

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func withShovel(settings string) string {
	return `{"parameters": [{"component": "shovel", "name": "s", "value": {"src-uri": "amqp://", "dest-uri": "amqp://", ` + settings + `}}]}`
}

func shovelMayRun(b *broker.Broker) bool {
	_, mayRun := b.State().PermitOf(b.State().Parameter("/", "shovel", "s"))
	return mayRun
}

func bootWith(t *testing.T, b *broker.Broker, text string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "definitions.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	require.NoError(t, LoadAtBoot(b, path, false, quiet))
}

func TestWhichImportsLetALinkRun(t *testing.T) {
	b, first, second := newBroker(t), withShovel(`"src-queue": "a&b"`), withShovel(`"src-queue": "c"`)
	report := mustImport(t, b, first, Options{LinksStopped: true})
	assert.Equal(t, []string{`parameter "shovel/s" in vhost "/" is stopped until it is set again`}, report.Warnings)
	assert.False(t, shovelMayRun(b))
	bootWith(t, b, first)
	assert.False(t, shovelMayRun(b), "a boot sets nothing again")

	mustImport(t, b, first, Options{})
	assert.True(t, shovelMayRun(b))
	mustImport(t, b, first, Options{LinksStopped: true})
	assert.True(t, shovelMayRun(b), "it has not changed")
	assert.Len(t, Export(b.State(), "", "").Parameters, 1, "the permit is hidden")

	assert.Len(t, mustImport(t, b, second, Options{LinksStopped: true}).Changes, 1)
	assert.False(t, shovelMayRun(b))
	bootWith(t, b, first)
	assert.True(t, shovelMayRun(b))

	restored := topology.NewState().Plan()
	for _, r := range b.State().Portable() {
		restored.Restore(r)
	}
	_, mayRun := restored.PermitOf(restored.Parameter("/", "shovel", "s"))
	assert.False(t, mayRun, "a backup has it stopped")
}

func TestLinksThatCannotRun(t *testing.T) {
	b, invalid := newBroker(t), withShovel(`"src-queue": 1`)
	_, err := Import(b, []byte(invalid), Options{})
	require.ErrorContains(t, err, "src-queue should be binary")

	report := mustImport(t, b, withShovel(`"src-protocol": "amqp10", "src-address": "/queues/q"`), Options{})
	assert.Contains(t, report.Warnings[0], "needs a host")
	bootWith(t, b, invalid)
	mustImport(t, b, export(t, b.State(), ""), Options{})
	assert.False(t, shovelMayRun(b))
}

func TestPermitCannotBeImported(t *testing.T) {
	b := newBroker(t)
	mustImport(t, b, withShovel(`"src-queue": "q"`), Options{})
	var permit string
	for r := range b.State().All() {
		if p, ok := r.(*topology.Parameter); ok && p.IsPermit() {
			permit = string(topology.Encode(p)[1:])
		}
	}
	other := newBroker(t)
	mustImport(t, other, withShovel(`"src-queue": "q"`), Options{LinksStopped: true})
	mustImport(t, other, `{"parameters": [`+permit+`]}`, Options{})
	assert.False(t, shovelMayRun(other))
}
