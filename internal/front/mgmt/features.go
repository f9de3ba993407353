package mgmt

import (
	"maps"
	"slices"
)

const (
	flagOfInternals = "Listed for scripts that enable it; it concerns RabbitMQ's internals and changes nothing here"
	flagOfStreams   = "Listed for clients and scripts that require it; it concerns the stream protocol, which is not served"
)

// featureFlags describes what each flag of RabbitMQ 4.2 means here. All are
// listed as enabled, since playbooks enable them by name and clients take them as
// the sign of a recent broker: NServiceBus will not start without stream_queue.
var featureFlags = map[string]string{
	"detailed_queues_endpoint":     "/api/queues/detailed is served",
	"drop_unroutable_metric":       "Unroutable messages that are dropped are counted",
	"empty_basic_get_metric":       "Gets from empty queues are counted",
	"implicit_default_bindings":    "Each queue is bound to the default exchange",
	"maintenance_mode_status":      "Nodes can be drained and revived",
	"message_containers_deaths_v2": "Cycles of dead letters are detected",
	"quorum_queue":                 "Queues of type quorum can be declared",
	"quorum_queue_non_voters":      "A new member of a quorum queue votes only once it has caught up",
	"stream_filtering":             "Consumers of a stream can filter it",
	"stream_queue":                 "Queues of type stream can be declared",
	"user_limits":                  "Users' connections and channels can be limited",
	"virtual_host_metadata":        "Virtual hosts have descriptions and tags",

	"classic_mirrored_queue_version":      flagOfInternals,
	"classic_queue_type_delivery_support": flagOfInternals,
	"direct_exchange_routing_v2":          flagOfInternals,
	"feature_flags_v2":                    flagOfInternals,
	"khepri_db":                           flagOfInternals,
	"listener_records_in_ets":             flagOfInternals,
	"message_containers":                  flagOfInternals,
	"rabbitmq_4.0.0":                      flagOfInternals,
	"rabbitmq_4.1.0":                      flagOfInternals,
	"rabbitmq_4.2.0":                      flagOfInternals,
	"tracking_records_in_ets":             flagOfInternals,

	"restart_streams":                      flagOfStreams,
	"stream_sac_coordinator_unblock_group": flagOfStreams,
	"stream_single_active_consumer":        flagOfStreams,
	"stream_update_config_command":         flagOfStreams,

	"rabbit_exchange_type_local_random": "Exchanges of type x-local-random can be declared",
}

type featureFlag struct {
	Name            string   `json:"name"`
	Description     string   `json:"desc"`
	DocURL          string   `json:"doc_url"`
	State           string   `json:"state"`
	Stability       string   `json:"stability"`
	RequireLevel    string   `json:"require_level"`
	ExperimentLevel string   `json:"experiment_level"`
	Callbacks       []string `json:"callbacks"`
	ProvidedBy      string   `json:"provided_by"`
}

func listFeatureFlags(c *call) error {
	return list(c, slices.Sorted(maps.Keys(featureFlags)), func(name string) featureFlag {
		return featureFlag{
			Name: name, Description: featureFlags[name], State: "enabled", Stability: "required",
			RequireLevel: "hard", ExperimentLevel: "supported", Callbacks: []string{}, ProvidedBy: "rabbit",
		}
	})
}

func enableFeatureFlag(c *call) error {
	if _, known := featureFlags[c.params["flag"]]; !known {
		return badRequest("unsupported feature flag")
	}
	return c.done(false, nil)
}
