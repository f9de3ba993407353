package mgmt

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A get ends with the message that takes it to either limit.
const maxGetCount, maxGetBytes = 10_000, 32 << 20

type messageView struct {
	Exchange     string     `json:"exchange"`
	RoutingKey   string     `json:"routing_key"`
	Redelivered  bool       `json:"redelivered"`
	MessageCount *int64     `json:"message_count,omitempty"`
	Properties   amqp.Table `json:"properties"`
	PayloadBytes int        `json:"payload_bytes"`
	Payload      string     `json:"payload"`
	Encoding     string     `json:"payload_encoding"`
	// Timestamps are the paths of those among the properties, which JSON cannot tell from numbers.
	Timestamps [][]string `json:"timestamps,omitempty"`
}

// payloadStyle is how a caller wants payloads shown.
type payloadStyle struct {
	Encoding string           `json:"encoding"`
	Truncate *definitions.Int `json:"truncate"`
}

func (s payloadStyle) check() error {
	if s.Encoding != "auto" && s.Encoding != "base64" {
		return badRequest("encoding must be auto or base64")
	}
	if s.Truncate != nil && *s.Truncate < 0 {
		return badRequest("truncate cannot be negative")
	}
	return nil
}

// view copies all that it shows. The body may have been cut already, from one of the given size.
func (s payloadStyle) view(d *lazyqueue.Delivery, size int, withDetails bool) messageView {
	exchange, key := amqp.SplitRoute(d.Route)
	props, body := d.Props, d.Body
	if d.Attempts > 0 {
		props = message.WithDeliveryCount(props, d.Attempts)
	}
	view := messageView{
		Exchange: string(exchange), RoutingKey: string(key), Redelivered: d.Redelivered, Properties: decodeProperties(props), PayloadBytes: size,
	}
	if withDetails {
		var p amqp.Properties
		_ = p.Parse(props) // validated when it was published
		view.Properties = append(view.Properties, p.FurtherFields()...)
		view.Timestamps = appendTimestamps(nil, nil, amqp.TableValue(view.Properties))
	}
	if s.Truncate != nil {
		body = body[:min(int64(len(body)), int64(*s.Truncate))]
	}
	if s.Encoding == "auto" && len(body) < size {
		body = wholeCharacters(body)
	}
	if s.Encoding == "auto" && utf8.Valid(body) {
		view.Payload, view.Encoding = string(body), "string"
	} else {
		view.Payload, view.Encoding = base64.StdEncoding.EncodeToString(body), "base64"
	}
	return view
}

// maxTimestamps keeps a message that is all deeply nested timestamps from growing a hundredfold.
const maxTimestamps = 64

// appendTimestamps adds the paths of the timestamps in a value, which lies at path.
func appendTimestamps(paths [][]string, path []string, value amqp.Value) [][]string {
	if value.Kind() == amqp.KindTimestamp && len(paths) < maxTimestamps {
		return append(paths, slices.Clone(path))
	}
	fields, _ := value.Table()
	for _, f := range fields {
		paths = appendTimestamps(paths, append(path, f.Name), f.Value)
	}
	items, _ := value.Array()
	for i, item := range items {
		paths = appendTimestamps(paths, append(path, strconv.Itoa(i)), item)
	}
	return paths
}

// wholeCharacters drops the end of a text that was cut within a character, which
// would else be shown as base64. It leaves what is no text as it is.
func wholeCharacters(cut []byte) []byte {
	for end := len(cut) - 1; end >= max(len(cut)-utf8.UTFMax, 0); end-- {
		if utf8.RuneStart(cut[end]) && !utf8.FullRune(cut[end:]) && utf8.Valid(cut[:end]) {
			return cut[:end]
		}
	}
	return cut
}

// Looking at a message is no attempt to process it, so a requeue here does not
// count towards a delivery limit.
var ackModes = map[string]lazyqueue.Answer{
	"ack_requeue_true": lazyqueue.Restore, "reject_requeue_true": lazyqueue.Restore,
	"ack_requeue_false": lazyqueue.AutoAck, "reject_requeue_false": lazyqueue.Reject,
}

func getMessages(c *call) error {
	var body struct {
		Count   *definitions.Int `json:"count"`
		AckMode string           `json:"ackmode"`
		payloadStyle
	}
	client, err := c.clientWith(&body)
	if err != nil {
		return err
	}
	answer, known := ackModes[body.AckMode]
	if !known {
		return badRequest("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	}
	if body.Count == nil || *body.Count < 0 {
		return badRequest("count must be a number of messages")
	}
	if err := body.check(); err != nil {
		return err
	}
	views, size := []json.RawMessage{}, 0
	err = client.Take(c.r.Context(), c.params["queue"], int(min(*body.Count, maxGetCount)), answer, func(f *broker.Fetched) bool {
		view := body.view(&f.Delivery, len(f.Body), c.flag("details"))
		view.MessageCount = &f.Remaining
		encoded, _ := json.Marshal(view) // all of its types always encode
		views, size = append(views, encoded), size+len(encoded)
		return size < maxGetBytes
	})
	if err != nil {
		return err
	}
	return c.send(http.StatusOK, views)
}
