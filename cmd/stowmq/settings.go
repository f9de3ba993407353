package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/config"
)

// settingFlags each stand for one configuration key, so that a value is parsed
// by the same code wherever it comes from. A word in backquotes names the
// argument in --help.
var settingFlags = []struct{ name, key, usage string }{
	{"data-dir", "data_dir", "keep all data in `DIR` (default $" + config.DataDirVariable + ", or ./data)"},
	{"amqp-addr", "listeners.tcp", "serve AMQP on `ADDRS` (default :5672)"},
	{"http-addr", "listeners.http", "serve the API, web UI and /metrics on `ADDRS` (default :15672)"},
	{"metrics-addr", "listeners.metrics", "serve /metrics alone on `ADDRS`, as RabbitMQ does on :15692 (default none)"},
	{"node-name", "node_name", "`NAME` of this node (default stowmq@HOST)"},
	{"log-level", "log.console.level", "`LEVEL` of the log: debug, info, warning, error or none (default info)"},
	{"log-format", "log.console.formatter", "`FORMAT` of the log: plaintext or json (default plaintext)"},
	{"load-definitions", "load_definitions", "import the RabbitMQ definitions at `PATH` at every start"},

	{"peers", "cluster_peers", "be a node of the cluster `NAME=HOST:PORT,...`, which lists this node too"},
	{"cluster-addr", "cluster_addr", "listen for the other nodes on `HOST:PORT` (default: this node's entry in --peers)"},
	{"cluster-secret-file", "cluster_secret_file", "`FILE` with the secret that all nodes share"},

	{"amqps-addr", "listeners.ssl", "serve AMQP over TLS on `ADDRS`"},
	{"https-addr", "listeners.https", "serve HTTPS on `ADDRS`; plain HTTP then needs --http-addr"},
	{"tls-cert", "ssl_options.certfile", "PEM `FILE` with the server's certificate chain"},
	{"tls-key", "ssl_options.keyfile", "PEM `FILE` with the server's private key"},
	{"tls-ca", "ssl_options.cacertfile", "PEM `FILE` with the authorities that sign client certificates"},
	{"tls-verify", "ssl_options.verify", "`MODE` verify_peer demands a certificate of AMQP clients (default verify_none)"},
	{"auth-mechanisms", "auth_mechanisms", "`LIST` of logins to offer; add EXTERNAL for certificates (default PLAIN,AMQPLAIN,ANONYMOUS)"},

	{"memory-watermark", "vm_memory_high_watermark", "block publishers above `LIMIT`, a size or a share of memory (default 60%)"},
	{"disk-free-limit", "disk_free_limit", "block publishers below `LIMIT` of free disk (default 256MiB)"},
	{"max-message-size", "max_message_size", "refuse messages larger than `SIZE` (default 128MiB)"},
	{"max-connections", "connection_max", "refuse more than `N` connections; 0 for no limit (default 65536)"},
	{"consumer-timeout", "consumer_timeout", "close a channel that leaves a delivery unacked for `DURATION`; 0 for never (default 30m)"},
	{"heartbeat", "heartbeat", "propose heartbeats every `SECONDS`; 0 for none (default 60)"},
}

// settings holds the flags that say how to configure a broker.
type settings struct {
	flags       *pflag.FlagSet
	files, sets []string
	rabbitMQDir string
}

func addSettingFlags(flags *pflag.FlagSet) *settings {
	s := &settings{flags: flags}
	flags.SortFlags = false
	flags.StringArrayVarP(&s.files, "config", "c", nil, "read the rabbitmq.conf file, or directory of them, at `PATH`; may be repeated")
	flags.StringVar(&s.rabbitMQDir, "rabbitmq-dir", "", "read all that RabbitMQ would from `DIR`, such as /etc/rabbitmq, and from its variables")
	for _, f := range settingFlags {
		flags.String(f.name, "", f.usage)
	}
	flags.StringArrayVar(&s.sets, "set", nil, "set any configuration key, as `KEY=VALUE`; may be repeated")
	return s
}

func (s *settings) load() (cfg config.Config, warnings []string, err error) {
	src := config.Sources{RabbitMQDir: s.rabbitMQDir, Files: s.files, Getenv: os.Getenv}
	for _, assignment := range s.sets {
		key, value, found := strings.Cut(assignment, "=")
		if !found {
			key = "" // refused by Load, and not echoed
		}
		src.Flags = append(src.Flags, config.Setting{Key: strings.TrimSpace(key), Value: strings.TrimSpace(value), Origin: "--set"})
	}
	for _, f := range settingFlags {
		if flag := s.flags.Lookup(f.name); flag.Changed {
			src.Flags = append(src.Flags, config.Setting{Key: f.key, Value: flag.Value.String(), Origin: "--" + f.name})
		}
	}
	cfg, warnings, err = config.Load(src)
	if err != nil {
		err = fmt.Errorf("the configuration is not valid:\n%w", err)
	}
	return cfg, warnings, err
}
