package definitions

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

var quiet = slog.New(slog.DiscardHandler)

func newBroker(t testing.TB) *broker.Broker {
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: t.TempDir(), Logger: quiet}, Logger: quiet,
		Seed: func(p *topology.Plan) error { return p.Put(&topology.VHost{Name: "/"}) },
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}

func shop(t testing.TB) string {
	data, err := os.ReadFile("testdata/shop.json")
	require.NoError(t, err)
	return string(data)
}

func mustImport(t *testing.T, b *broker.Broker, text string, opts Options) Report {
	t.Helper()
	report, err := Import(b, []byte(text), opts)
	require.NoError(t, err)
	return report
}

func export(t *testing.T, state *topology.State, vhost string) string {
	data, err := json.Marshal(Export(state, vhost, "test"))
	require.NoError(t, err)
	return string(data)
}

func TestImportFillsInWhatIsMissing(t *testing.T) {
	b := newBroker(t)
	report := mustImport(t, b, shop(t), Options{})
	s := b.State()

	clerk := s.User("clerk")
	assert.True(t, auth.CheckPassword(clerk.HashingAlgorithm, clerk.PasswordHash, "hunter2-clerk"))
	assert.Equal(t, []string{"management", "monitoring"}, clerk.Tags)
	assert.Empty(t, s.User("CN=till").PasswordHash)
	assert.Equal(t, Limits{"max-channels": 7}, UserLimits(s, "clerk"))
	assert.Equal(t, Limits{"max-queues": 1}, VHostLimits(s, "shop"))
	assert.Equal(t, &topology.VHost{Name: "shop", Description: "Tills", Tags: []string{"live"}, DefaultQueueType: "quorum"}, s.VHost("shop"))
	assert.Empty(t, s.VHost("old").DefaultQueueType)
	assert.Equal(t, "quorum", s.Queue("shop", "receipts").Type)
	assert.False(t, s.Queue("shop", "amq.gen-left").Durable)
	assert.True(t, s.Queue("/", "typed").Durable)
	assert.Equal(t, 1, topology.Count(s.Policies(true, "shop")))
	assert.Equal(t, 2, topology.Count(s.Bindings("shop")))

	assert.Len(t, report.Changes, 18)
	text, err := json.Marshal(report)
	require.NoError(t, err)
	assert.NotContains(t, string(text), "hunter2")
	assert.Contains(t, string(text), `{"action":"create","kind":"queue","vhost":"shop","name":"receipts"}`)
}

func TestExportImportAndExportAgree(t *testing.T) {
	first, second := newBroker(t), newBroker(t)
	mustImport(t, first, shop(t), Options{})
	assert.Empty(t, mustImport(t, first, shop(t), Options{}).Changes)
	exported := export(t, first.State(), "")
	assert.Contains(t, exported, `{"big":9007199254740993,"list":[1,true,null],"nested":{"a":{}},"text":"2","whole":2.0,"x-queue-type":"classic"}`)
	assert.Empty(t, mustImport(t, first, exported, Options{}).Changes)
	mustImport(t, second, exported, Options{})
	assert.Equal(t, exported, export(t, second.State(), ""))
}

func TestOneVHost(t *testing.T) {
	first, second := newBroker(t), newBroker(t)
	mustImport(t, first, shop(t), Options{})
	exported := export(t, first.State(), "shop")
	assert.NotContains(t, exported, `"vhost":`)
	assert.NotContains(t, exported, `"users"`)

	mustImport(t, second, exported, Options{})
	assert.Equal(t, exported, export(t, second.State(), "shop"), "with no target, it is restored under its own name")

	report := mustImport(t, second, shop(t), Options{VHost: "/"})
	assert.NotNil(t, second.State().Queue("/", "receipts"))
	assert.Nil(t, second.State().User("clerk"))
	assert.Contains(t, report.Warnings[0], "skips users")
}

func TestExportLeavesOutExclusiveQueues(t *testing.T) {
	plan := topology.NewState().Plan()
	for _, r := range []topology.Record{
		&topology.VHost{Name: "/"},
		&topology.Queue{VHost: "/", Name: "mine", Owner: 1},
		&topology.Binding{VHost: "/", Source: "amq.direct", Destination: "mine"},
	} {
		require.NoError(t, plan.Put(r))
	}
	assert.Contains(t, export(t, plan.State, ""), `"queues":[],"exchanges":[],"bindings":[]`)
}

func TestBindingsOfOtherWireTypesAreNotDoubled(t *testing.T) {
	b := newBroker(t)
	mustImport(t, b, `{"queues":[{"name":"q"}]}`, Options{})
	var args amqp.Table
	args.Set("short", amqp.Int16(3))
	args.Set("float", amqp.Float32(0.1))
	require.NoError(t, b.Change(event.Actor{}, func(p *topology.Plan) error {
		return p.Put(&topology.Binding{VHost: "/", Source: "amq.headers", Destination: "q", Arguments: topology.Arguments(args)})
	}))
	assert.Empty(t, mustImport(t, b, export(t, b.State(), ""), Options{}).Changes)
}

func TestDryRunChangesNothing(t *testing.T) {
	b := newBroker(t)
	before := b.State()
	preview := mustImport(t, b, shop(t), Options{DryRun: true})
	assert.Same(t, before, b.State())
	assert.Equal(t, preview, mustImport(t, b, shop(t), Options{}))
	assert.Equal(t, []Change{{Action: "update", Object: Object{Kind: "user", Name: "clerk"}}},
		mustImport(t, b, strings.Replace(shop(t), "hunter2-clerk", "other", 1), Options{DryRun: true}).Changes)
}

func TestEveryProblemIsNamedAndNothingIsImported(t *testing.T) {
	b := newBroker(t)
	mustImport(t, b, `{"queues":[{"name":"old"}]}`, Options{})
	before := b.State()
	_, err := Import(b, []byte(`{"users":[
 {"name":"number","password":20262026},{"name":"both","password":"hunter2","password_hash":"aHVudGVy"},{"name":"raw","password_hash":"hunter2!"}],
"queues":[{"name":"fine"},{"name":"old","durable":false},{"name":"s","arguments":{"x-queue-type":"heap"}},{},{"name":"lost","vhost":"nowhere"}],
"exchanges":[{"name":"later","type":"x-delayed-message"}],
"policies":[{"name":"all","definition":{"max-length":1}}],
"bindings":[{"source":"amq.direct","destination":"absent"}]}`), Options{})
	var problems *Problems
	require.ErrorAs(t, err, &problems)
	var names []string
	for _, p := range problems.List {
		names = append(names, p.Name)
	}
	assert.Equal(t, []string{"number", "both", "raw", "later", "old", "s", "", "lost", "amq.direct -> queue absent (key '')", "all"}, names)
	assert.Equal(t, "line 2, column 2: password must be a string", problems.List[0].Reason)
	assert.NotRegexp(t, "hunter2|2026|aHVudGVy", err.Error())
	assert.Same(t, before, b.State())
}

func TestFaultsInTheJSONHaveAPosition(t *testing.T) {
	b := newBroker(t)
	for text, want := range map[string]string{
		"":                           "line 1, column 1: not JSON: unexpected end of JSON input",
		"{\r\n \"é\": [1,]}":         "line 2, column 10: not JSON: invalid character looking for beginning of value",
		`{"password": "a\Z"}`:        "line 1, column 17: not JSON: invalid character in string escape code",
		"\n []":                      "line 2, column 2: definitions must be a JSON object",
		`{"queues": {}}`:             "line 1, column 12: queues must be a list",
		`{"queues": [{}, "orders"]}`: "line 1, column 17: each of the queues must be an object",
		"{\"caf\xe9\": 1}":           "line 1, column 6: the text is not UTF-8",
	} {
		_, err := Import(b, []byte(text), Options{})
		assert.EqualError(t, err, want)
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	b := newBroker(t)
	want := mustImport(t, b, shop(t), Options{DryRun: true})
	text := "\ufeff" + strings.ReplaceAll(shop(t), "\n", "\r\n")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	require.NoError(t, err)
	assert.Equal(t, want, mustImport(t, b, text, Options{DryRun: true}))
	assert.Equal(t, want, mustImport(t, b, string(wide), Options{DryRun: true}))
}

func TestLoadAtBoot(t *testing.T) {
	b, dir := newBroker(t), t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	write("1.json", `{"bindings":[{"vhost":"shop","source":"sales","destination":"receipts","routing_key":"early"}]}`)
	write("2.json", shop(t))
	write("README", "not definitions")
	require.NoError(t, LoadAtBoot(b, dir, false, quiet))
	assert.Equal(t, 3, topology.Count(b.State().Bindings("shop")), "a file may depend on a later one")
	before := b.State()
	require.NoError(t, LoadAtBoot(b, dir, false, quiet))
	assert.Same(t, before, b.State())

	var log bytes.Buffer
	write("3.json", `{"queues":[{"name":"typed","durable":false}]}`)
	require.NoError(t, LoadAtBoot(b, filepath.Join(dir, "3.json"), false, slog.New(slog.NewTextHandler(&log, nil))))
	assert.Contains(t, log.String(), "is left as it is")

	write("3.json", "{")
	require.ErrorContains(t, LoadAtBoot(b, dir, false, quiet), "3.json: line 1")
	require.ErrorIs(t, LoadAtBoot(b, filepath.Join(dir, "absent"), false, quiet), os.ErrNotExist)
}

func TestUnchangedDefinitionsDoNotBringBackWhatWasDeleted(t *testing.T) {
	b, file := newBroker(t), filepath.Join(t.TempDir(), "definitions.json")
	bootHasUser := func(text string, skipUnchanged bool) bool {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		require.NoError(t, LoadAtBoot(b, file, skipUnchanged, quiet))
		user := b.State().User("left")
		if user != nil {
			require.NoError(t, b.Change(event.Actor{}, func(plan *topology.Plan) error {
				plan.Delete(user)
				return nil
			}))
		}
		return user != nil
	}
	const exported = `{"users":[{"name":"left","password_hash":"","tags":[]}],
		"global_parameters":[{"name":"imported_definition_hash_value","value":"earlier"}]}`
	assert.True(t, bootHasUser(exported, true))
	assert.False(t, bootHasUser(exported, true))
	assert.True(t, bootHasUser(exported+"\n", true))
	assert.True(t, bootHasUser(exported+"\n", false))
}

// FuzzImport requires that any input is refused in one of the two documented
// ways, or leads to a state that survives an export and an import.
func FuzzImport(f *testing.F) {
	f.Add([]byte(shop(f)))
	f.Add([]byte(`{"original_vhost_name":"v","limits":{"max-queues":"2"},"queues":[{"name":"q","type":"quorum"}]}`))
	plan := func(data []byte) (*topology.State, error) {
		var p parser
		var im importer
		if err := p.parse(data); err != nil {
			return nil, err
		}
		im.add(&p)
		plan := topology.NewState().Plan()
		return plan.State, errors.Join(plan.Put(&topology.VHost{Name: "/"}), im.build(plan))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := plan(data)
		if err != nil {
			require.True(t, errors.As(err, new(*SyntaxError)) || errors.As(err, new(*Problems)), err)
			return
		}
		exported := export(t, state, "")
		again, err := plan([]byte(exported))
		require.NoError(t, err)
		require.Equal(t, exported, export(t, again, ""))
	})
}
