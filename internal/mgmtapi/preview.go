package mgmtapi

import (
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/preview"
)

// ImportPreview is the answer to the dry run of an import. It can be read as a definitions.Report too.
type ImportPreview struct {
	preview.Preview
	Warnings []string              `json:"warnings"`
	Skipped  []definitions.Problem `json:"skipped,omitempty"`
	Outcome  *definitions.Document `json:"outcome,omitempty"`
}
