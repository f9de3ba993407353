package mgmtapi

import (
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/preview"
)

// PreviewPrefix takes the place of /api/ in a dry run that may reach a node of the first release, as
// one through a load balancer may. That node would ignore dry_run and act, but it has no such path.
const PreviewPrefix = "/api/preview/"

// ImportPreview is the answer to the dry run of an import. It can be read as a definitions.Report too.
type ImportPreview struct {
	preview.Preview
	Warnings []string              `json:"warnings"`
	Empty    bool                  `json:"empty,omitempty"`
	Skipped  []definitions.Problem `json:"skipped,omitempty"`
	Outcome  *definitions.Document `json:"outcome,omitempty"`
}
