package eventlog

import (
	"context"
	"log/slog"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
)

const (
	// maxName is the longest that a name can be. A stranger may give any as a login.
	maxName = amqp.MaxShortString
	// maxDetail bounds a detail as text. Arguments can be as large as a frame.
	maxDetail = 2048
)

// clip bounds the size of an event, for the exchange too: headers that outgrow a frame would stop its consumers.
func clip(e *event.Event) {
	for _, name := range []*string{&e.User, &e.From, &e.VHost, &e.Name} {
		*name = clipText(*name, maxName)
	}
	e.Details = e.Details.Clone()
	for i, f := range e.Details {
		if text := f.Value.String(); len(text) > maxDetail {
			e.Details[i].Value = amqp.String(clipText(text, maxDetail))
		}
	}
}

func clipText(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// titles has the lines whose message is not their kind in words.
var titles = map[event.Kind]string{
	event.LoginRefused: "Login refused",
	event.NodeDrained:  "Node drained",
	event.NodeRevived:  "Node revived",
	event.QueueLost:    "Queue has come back without its messages",
	event.Omitted:      "Events came too fast to be logged one by one",
}

func title(kind event.Kind) string {
	if title, ok := titles[kind]; ok || kind == "" {
		return title
	}
	return strings.ToUpper(string(kind[:1])) + strings.ReplaceAll(string(kind[1:]), ".", " ")
}

// logLine leaves out what is empty. The logger's handler quotes what users have written.
func logLine(logger *slog.Logger, e *event.Event) {
	level := slog.LevelInfo
	if e.IsTrouble || e.Class == event.Refusal {
		level = slog.LevelWarn
	}
	if !logger.Enabled(context.Background(), level) {
		return
	}
	attrs := make([]slog.Attr, 0, 9+len(e.Details))
	for _, f := range [...]struct{ key, value string }{
		{"event", string(e.Kind)}, {"by", e.User}, {"via", string(e.Way)}, {"from", e.From}, {"why", e.Why}, {"vhost", e.VHost}, {"name", e.Name},
	} {
		if f.value != "" {
			attrs = append(attrs, slog.String(f.key, f.value))
		}
	}
	if e.Messages != nil {
		attrs = append(attrs, slog.Int64("messages", *e.Messages))
	}
	if e.MayBeMore {
		attrs = append(attrs, slog.Bool("may_be_more", true))
	}
	for _, f := range e.Details {
		if value, ok := detailValue(f.Value); ok {
			attrs = append(attrs, slog.Attr{Key: f.Name, Value: value})
		}
	}
	logger.LogAttrs(context.Background(), level, title(e.Kind), attrs...)
}

// detailValue returns false for an empty table or list. An empty text stays, since
// it is the pattern that matches everything.
func detailValue(v amqp.Value) (slog.Value, bool) {
	if text, ok := v.Text(); ok {
		return slog.StringValue(text), true
	}
	if on, ok := v.Bool(); ok {
		return slog.BoolValue(on), true
	}
	if n, ok := v.Int(); ok {
		return slog.Int64Value(n), true
	}
	text := v.String()
	return slog.AnyValue(nested(text)), text != "{}" && text != "[]"
}

// nested is JSON, which a log in that format takes in as it is.
type nested string

func (n nested) MarshalJSON() ([]byte, error) { return []byte(n), nil }
