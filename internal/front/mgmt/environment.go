package mgmt

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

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
