package definitions

import (
	"bytes"
	"errors"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// putLink imports the parameter of a link. A fault stops the import only where it would
// stop RabbitMQ's, and never a boot or the return of a broker's own export.
func (im *importer) putLink(p *topology.Parameter) {
	old := im.plan.Find(p)
	isUnchanged := old != nil && bytes.Equal(topology.Encode(old), topology.Encode(p))
	_, fault := links.Check(p.Component, p.Name, p.Value)
	if invalid, ok := errors.AsType[*links.InvalidError](fault); ok && !invalid.IsUnsupported && !isUnchanged && !im.keepExisting {
		im.refuse(preview.Identify(p), errors.New(links.Reason(fault)))
		return
	}
	if err := im.plan.Put(p); err != nil {
		im.refuse(preview.Identify(p), err)
		return
	}
	switch _, runs := im.plan.PermitOf(p); {
	case runs:
	case fault != nil:
		im.warnf("%s is stored but cannot run: %s", preview.Identify(p), links.Reason(fault))
	case im.LinksStopped, isUnchanged && im.keepExisting:
		if p.Component != links.ComponentUpstreamSet { // whose links run if their upstreams do
			im.warnf("%s is stopped until it is set again", preview.Identify(p))
		}
	default:
		// A file often makes vhosts in which its importer has no permission yet.
		if err := im.plan.Permit(p, im.User); err != nil {
			im.plan.PermitUnchecked(p, im.User)
			im.warnf("%s fails for as long as %s", preview.Identify(p), links.Reason(err))
		}
	}
}
