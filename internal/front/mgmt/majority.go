package mgmt

import (
	"strings"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

// Absences returns the nodes of a shortfall as the API shows them.
func Absences(s cluster.Shortfall) (absent mgmtapi.Absences) {
	for _, a := range s.Absent {
		absent = append(absent, mgmtapi.Absence(a))
	}
	return absent
}

func (a *API) waitingFor() mgmtapi.Absences {
	if a.Cluster == nil {
		return nil
	}
	return Absences(a.Cluster.Shortfall())
}

// majorityFault keeps a request that speaks for the whole cluster from succeeding on
// the part of it that a minority sees.
func (a *API) majorityFault() string {
	if absent := a.waitingFor(); len(absent) > 0 {
		return "The node cannot reach a majority of the cluster, and waits for " + strings.Join(absent.Names(), ", ")
	}
	return ""
}

func (a *API) needMajority() error {
	if fault := a.majorityFault(); fault != "" {
		return unavailable(fault)
	}
	return nil
}
