package mgmt

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/preview"
)

// A dry run is the real request, whose action the broker stops once it has counted the cost. So it
// has the same checks and the same errors, and its handler need not know of it.

const (
	dryRunParam = "dry_run"
	// agreedParam has the plan of a preview, and lets the request act only while that holds.
	agreedParam = "if_plan"
)

// reviewedRoutes change nothing but through call.change, call.client or the broker's ReviewClosing.
var reviewedRoutes = []string{
	"PUT /api/cluster-name",
	"DELETE /api/connections/username/{user}",
	"DELETE /api/connections/{connection}",
	"PATCH /api/exchanges/{vhost}/{exchange}",
	"DELETE /api/exchanges/{vhost}/{exchange}",
	"PATCH /api/queues/{vhost}/{queue}",
	"DELETE /api/queues/{vhost}/{queue}",
	"DELETE /api/queues/{vhost}/{queue}/contents",
	"DELETE /api/bindings/{vhost}/e/{source}/{kind}/{destination}/{key}",
	"PUT /api/vhosts/{name}",
	"DELETE /api/vhosts/{vhost}",
	"POST /api/vhosts/{vhost}/deletion/protection",
	"DELETE /api/vhosts/{vhost}/deletion/protection",
	"POST /api/users/bulk-delete",
	"PUT /api/users/{user}",
	"DELETE /api/users/{user}",
	"PUT /api/permissions/{vhost}/{user}",
	"DELETE /api/permissions/{vhost}/{user}",
	"PUT /api/topic-permissions/{vhost}/{user}",
	"DELETE /api/topic-permissions/{vhost}/{user}",
	"PUT /api/topic-permissions/{vhost}/{user}/{exchange}",
	"DELETE /api/topic-permissions/{vhost}/{user}/{exchange}",
	"PUT /api/policies/{vhost}/{name}",
	"DELETE /api/policies/{vhost}/{name}",
	"PUT /api/operator-policies/{vhost}/{name}",
	"DELETE /api/operator-policies/{vhost}/{name}",
	"PUT /api/parameters/{component}/{vhost}/{name}",
	"DELETE /api/parameters/{component}/{vhost}/{name}",
	"PUT /api/global-parameters/{name}",
	"DELETE /api/global-parameters/{name}",
	"PUT /api/vhost-limits/{vhost}/{name}",
	"DELETE /api/vhost-limits/{vhost}/{name}",
	"PUT /api/user-limits/{user}/{name}",
	"DELETE /api/user-limits/{user}/{name}",
	"POST /api/definitions",
	"POST /api/definitions/{vhost}",
	"POST /api/all-configuration",
	"DELETE /api/shovels/vhost/{vhost}/{name}",
	"DELETE /api/stowmq/nodes/{node}",
}

// ownDryRuns are the routes whose handlers heed call.dryRun themselves.
var ownDryRuns = []string{
	"DELETE /api/queues/{vhost}/{queue}/messages/{id}",
	"POST /api/queues/{vhost}/{queue}/replay",
}

var (
	errDryRun       = errors.New("it is a dry run")
	errDryRunInBody = badRequest("dry_run belongs in the query, not in the body")
	errPlanChanged  = errors.New("what this would do has changed since its preview, so nothing was done")
)

// readDryRun refuses all that looks like a dry run and would not be one, since that would act.
func (c *call) readDryRun(r *route, isPreviewPath bool) error {
	if _, err := url.ParseQuery(c.r.URL.RawQuery); err != nil && strings.Contains(strings.ToLower(c.r.URL.RawQuery), "dry") {
		return badRequest("a query that mentions a dry run is malformed: %v", err) // and the pair at fault has been dropped
	}
	for name := range c.query {
		for _, meant := range []string{dryRunParam, agreedParam} {
			if name != meant && bare(name) == bare(meant) {
				return badRequest("unknown parameter '%s': write %s", name, meant)
			}
		}
	}
	values := slices.Compact(slices.Clone(c.query[dryRunParam]))
	c.dryRun = slices.Equal(values, []string{"true"})
	if len(values) > 0 && !c.dryRun && !slices.Equal(values, []string{"false"}) {
		return badRequest("dry_run must be true or false")
	}
	name := r.method + " " + r.path
	isReviewed := slices.Contains(reviewedRoutes, name)
	c.heedsDryRun = slices.Contains(ownDryRuns, name)
	switch {
	case r.method == http.MethodOptions:
	case isPreviewPath && !c.dryRun:
		return badRequest("a request under %s needs dry_run=true", mgmtapi.PreviewPrefix)
	case c.dryRun && !isReviewed && !c.heedsDryRun, c.query.Has(agreedParam) && !isReviewed:
		return badRequest("%s has no dry run, so nothing was done", name)
	case r.method == del && (isReviewed || c.heedsDryRun) && !c.dryRun && c.bodyMentionsDryRun():
		return errDryRunInBody
	case isReviewed && (c.dryRun || c.query.Has(agreedParam)):
		c.review = &broker.Review{Approve: c.approve, Clients: c.clientsEverywhere}
	}
	return nil
}

// bare returns a text without what differs between spellings, such as dry-run and dryRun.
func bare(text string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "", "?", "").Replace(text))
}

// bodyMentionsDryRun uses up the body, so it is for a handler that reads none.
func (c *call) bodyMentionsDryRun() bool {
	data, _ := io.ReadAll(io.LimitReader(c.r.Body, maxBody)) // what has arrived is enough to judge by
	return strings.Contains(bare(string(data)), bare(dryRunParam))
}

func (c *call) approve(cost *preview.Cost) error {
	caller := preview.Caller{Name: c.user.Name, MaySee: c.mayObserve, IsExternal: !c.isOperator && c.user.Authn != auth.Internal}
	var isCovered bool
	c.preview, isCovered = preview.Of(cost, caller, c.query.Get(agreedParam))
	switch {
	case c.dryRun:
		return errDryRun
	case !isCovered:
		return errPlanChanged
	}
	return nil
}

// clientsEverywhere does not count a node that is down as silent, since that has no clients.
func (c *call) clientsEverywhere(filter broker.ClientFilter) ([]broker.ClientInfo, []string) {
	answers, silent := clientsService.poll(c, filter)
	if len(silent) > 0 && c.Broker.HasQuorum() {
		nodes := c.clusterStatus().Nodes
		silent = slices.DeleteFunc(silent, func(name string) bool {
			return slices.ContainsFunc(nodes, func(n cluster.NodeStatus) bool { return n.Name == name && !n.Up })
		})
	}
	return slices.Concat(answers...), silent
}

// answerStopped answers a request whose action its review has stopped, and returns any other error.
func (c *call) answerStopped(err error) error {
	switch {
	case errors.Is(err, errDryRun):
		return c.send(http.StatusOK, c.preview)
	case errors.Is(err, errPlanChanged):
		return c.send(http.StatusConflict, struct {
			mgmtapi.Error
			Preview *preview.Preview `json:"preview"`
		}{mgmtapi.Error{Error: "plan_changed", Reason: err.Error()}, c.preview})
	}
	return err
}
