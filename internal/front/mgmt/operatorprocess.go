package mgmt

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

func getPhase(c *call) error {
	return c.show(mgmtapi.NodePhase{Node: c.Config.NodeName, Phase: mgmtapi.Running, Nodes: c.nodeNames(), WaitingFor: c.waitingFor()})
}

func shutDown(c *call) error {
	c.Control.Shutdown()
	return c.done(false, nil)
}

func stopBroker(c *call) error {
	c.Control.Stop()
	return c.done(false, nil)
}

// startBroker has nothing to do, since the request has reached a broker.
func startBroker(c *call) error { return c.done(false, nil) }

func collectGarbage(c *call) error {
	debug.FreeOSMemory()
	return c.done(false, nil)
}

func suspendListeners(c *call) error { return c.done(false, c.Control.SuspendListeners(true)) }

func resumeListeners(c *call) error { return c.done(false, c.resumeOn(c.Config.NodeName)) }

// resumeOn passes over a node that does not answer. One that is down starts with its ports open.
func (c *call) resumeOn(node string) error {
	if fault, _ := resumeService.ask(c, node, struct{}{}); fault != "" {
		return unavailable(fault)
	}
	return nil
}

func (a *API) resumeHere(struct{}) (fault string) {
	if err := a.Control.SuspendListeners(false); err != nil {
		return err.Error()
	}
	return ""
}

// maxMemoryMultiple keeps a threshold in bytes far from overflowing.
const maxMemoryMultiple = 1000

func patchSettings(c *call) error {
	var body mgmtapi.Settings
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if !isThreshold(body.MemoryWatermark, 1) {
		return badRequest("the memory watermark must be a size, or a fraction from 0 to 1")
	}
	if !isThreshold(body.DiskFreeLimit, maxMemoryMultiple) {
		return badRequest("the disk free limit must be a size, or from 0 to %d times the memory", maxMemoryMultiple)
	}
	tuning := Tuning{
		MemoryWatermark: (*config.Threshold)(body.MemoryWatermark), DiskFreeLimit: (*config.Threshold)(body.DiskFreeLimit),
		WatchDisk: body.WatchDisk,
	}
	if body.LogLevel != nil {
		level, err := config.ParseLogLevel(*body.LogLevel)
		if err != nil {
			return badRequest("log level: %v", err)
		}
		tuning.LogLevel = &level
	}
	return c.done(false, c.Control.Tune(tuning))
}

func isThreshold(t *mgmtapi.Threshold, mostFraction float64) bool {
	const mostBytes = 1 << 60
	return t == nil || t.Bytes >= 0 && t.Bytes <= mostBytes && t.Fraction >= 0 && t.Fraction <= mostFraction && (t.Bytes == 0 || t.Fraction == 0)
}

// hidden stands for a value that may be a secret.
const hidden = "(hidden)"

var (
	brokerVariable = regexp.MustCompile(`^(STOWMQ_|RABBITMQ_|GO(MAXPROCS|MEMLIMIT|GC|DEBUG)$)`)
	// plainVariable lists what is known to be no secret, since an operator's own
	// variables, which the configuration can refer to, may have any name.
	plainVariable = regexp.MustCompile(`^GO|_(ADDRS?|ADDRESS|PORT|DIR|BASE|HOME|FILES?|NODENAME|NAME|LEVEL|LOGS?|VHOST|USER|VERSION|PEERS)$`)
)

func getEnvironment(c *call) error {
	var described strings.Builder
	settings := c.Control.Settings()
	if err := settings.Describe(&described); err != nil {
		return err
	}
	e := mgmtapi.Environment{Settings: described.String(), Arguments: hideSetValues(os.Args), Variables: make(map[string]string)}
	for _, variable := range os.Environ() {
		switch name, value, _ := strings.Cut(variable, "="); {
		case !brokerVariable.MatchString(name):
		case plainVariable.MatchString(name):
			e.Variables[name] = value
		default:
			e.Variables[name] = hidden
		}
	}
	return c.show(e)
}

// hideSetValues keeps only the key of each --set, which is the one flag that can carry a password.
func hideSetValues(args []string) []string {
	shown := slices.Clone(args)
	for i, arg := range args {
		assignment, isJoined := strings.CutPrefix(arg, "--set=")
		if isJoined || i > 0 && args[i-1] == "--set" {
			_, value, _ := strings.Cut(assignment, "=")
			shown[i] = strings.TrimSuffix(arg, value) + hidden
		}
	}
	return shown
}

func listCertificates(c *call) error {
	all := []mgmtapi.ListenerCertificates{}
	files := make(map[string]*config.TLS)
	for _, l := range c.Config.Listeners() {
		files[l.Protocol] = l.TLS
	}
	for _, l := range c.listeners() {
		settings := files[l.Protocol]
		if settings == nil {
			continue
		}
		chain, chainErr := certificatesIn(settings.CertFile)
		authorities, err := certificatesIn(settings.CAFile)
		if err := errors.Join(chainErr, err); err != nil {
			return unavailable(err.Error())
		}
		all = append(all, mgmtapi.ListenerCertificates{Listener: l, Chain: chain, Authorities: authorities})
	}
	return c.show(all)
}

// certificatesIn leaves out the key, which the file may hold as well.
func certificatesIn(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	var certificates []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return string(certificates), err
}

func (c *call) pluginChoiceFile() string { return filepath.Join(c.Config.DataDir, "plugins.json") }

// getPluginChoice takes a file that a crash has torn for none. That costs one
// more run of whatever disabled the plugins, so the file is not worth a sync.
func getPluginChoice(c *call) error {
	data, err := os.ReadFile(c.pluginChoiceFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var choice mgmtapi.PluginChoice
	_ = json.Unmarshal(data, &choice)
	choice.Disabled = slices.DeleteFunc(choice.Disabled, func(name string) bool { return name == mgmtapi.EventPlugin })
	if !c.hasEventExchange() {
		choice.Disabled = append(choice.Disabled, mgmtapi.EventPlugin)
		slices.Sort(choice.Disabled)
	}
	return c.show(choice)
}

func putPluginChoice(c *call) error {
	var choice mgmtapi.PluginChoice
	if err := c.read(&choice, maxBody); err != nil {
		return err
	}
	if err := c.setEventExchange(!slices.Contains(choice.Disabled, mgmtapi.EventPlugin)); err != nil {
		return err
	}
	data, err := json.Marshal(choice)
	if err != nil {
		return err
	}
	return c.done(false, os.WriteFile(c.pluginChoiceFile(), data, 0o600))
}
