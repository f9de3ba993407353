package mgmt

import (
	"cmp"
	"math"
	"net/http"
	"runtime"
	"strconv"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/version"
)

// platform is what both the overview and each node say that they run on.
type platform struct {
	RatesMode         string `json:"rates_mode"`
	ErlangVersion     string `json:"erlang_version"`
	ErlangFullVersion string `json:"erlang_full_version"`
	CryptoVersion     string `json:"crypto_lib_version"`
}

var thisPlatform = platform{RatesMode: "basic", CryptoVersion: runtime.Version()}

// nodeProduct is what a running node is made of.
type nodeProduct struct {
	platform
	Applications   []application `json:"applications"`
	Plugins        []string      `json:"enabled_plugins"`
	LogFiles       []string      `json:"log_files"`
	MemoryStrategy string        `json:"mem_calculation_strategy"`
	GoroutineLimit int           `json:"proc_total"`
}

type application struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Version     string `json:"version"`
}

var thisProduct = nodeProduct{
	platform: thisPlatform, Plugins: mgmtapi.BuiltInPlugins, LogFiles: []string{"<stderr>"}, MemoryStrategy: memoryStrategy,
	// Clients that were written for older brokers look here for the version.
	Applications: []application{{"rabbit", "The release of RabbitMQ that " + version.Product + " follows", version.RabbitMQ}},
	// There is no limit, but checks divide by it, and rabbitmqadmin reads it into 32 bits.
	GoroutineLimit: math.MaxInt32,
}

var capabilityDescriptions = map[string]string{
	"direct":            "Routes by an equal routing key",
	"fanout":            "Routes to all that is bound",
	"topic":             "Routes by patterns of the routing key",
	"headers":           "Routes by headers",
	"x-consistent-hash": "Routes to one binding, chosen by a hash",
	"x-random":          "Routes to one binding, chosen at random",
	"x-local-random":    "Routes to one queue, chosen at random",
	"x-recent-history":  "Routes to all that is bound, and gives recent messages to new bindings",
	"x-delayed-message": "Routes after the delay in the header x-delay",
	"PLAIN":             "A name and a password",
	"AMQPLAIN":          "A name and a password, as a table",
	"ANONYMOUS":         "No credentials",
	"EXTERNAL":          "The name in the client's certificate",
}

func capabilities[S ~string](names []S) (all []mgmtapi.Capability) {
	for _, name := range names {
		all = append(all, mgmtapi.Capability{Name: string(name), Description: capabilityDescriptions[string(name)], Enabled: true})
	}
	return all
}

// webContext is a listener of the HTTP API or of the metrics, in RabbitMQ's second list of them.
type webContext struct {
	Node        string `json:"node"`
	Description string `json:"description"`
	Protocol    string `json:"protocol"`
	Path        string `json:"path"`
	Address     string `json:"ip"`
	Port        string `json:"port"`
}

func (a *API) contextsOf(listeners []mgmtapi.Listener) []webContext {
	contexts := []webContext{}
	for _, l := range listeners {
		context := webContext{Node: l.Node, Protocol: l.Protocol, Path: "/", Address: l.Address, Port: strconv.Itoa(l.Port)}
		switch l.Protocol {
		case "http", "https":
			context.Description, context.Path = "RabbitMQ Management", cmp.Or(a.Config.Web.PathPrefix, "/")
		case "http/prometheus", "https/prometheus":
			context.Description = "RabbitMQ Prometheus"
		default:
			continue
		}
		contexts = append(contexts, context)
	}
	return contexts
}

func getVersion(c *call) error { return c.send(http.StatusOK, version.RabbitMQ) }

// listNothing serves the kinds of thing that StowMQ has none of, such as deprecated features.
func listNothing(c *call) error { return list(c, []struct{}{}, itself) }

func getEffectiveConfig(c *call) error {
	settings := c.Control.Settings()
	c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_ = settings.Describe(c.w) // there is no one left to tell
	return nil
}
