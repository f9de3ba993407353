package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheLogAsJSON(t *testing.T) {
	var out strings.Builder
	newLogger(&out, slog.LevelInfo, true).Warn("Slow", "took", time.Second, "queues", 2)
	assert.Regexp(t, `^\{"time":"\d{4}-\d\d-\d\dT[^"]+","level":"warning","msg":"Slow","took":"1s","queues":2\}\n$`, out.String())
}
