package mgmt

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A get ends with the message that takes it to either limit.
const maxGetCount, maxGetBytes = 10_000, 32 << 20

func publish(c *call) error {
	var body struct {
		RoutingKey *string    `json:"routing_key"`
		Properties amqp.Table `json:"properties"`
		Payload    *string    `json:"payload"`
		Encoding   string     `json:"payload_encoding"`
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	if err := c.mayPublish(); err != nil {
		return err
	}
	if err := c.read(&body, maxPublishBody); err != nil {
		return err
	}
	exchange := c.exchangeName("exchange")
	switch {
	case body.RoutingKey == nil:
		return missingField("routing_key")
	case body.Payload == nil:
		return missingField("payload")
	case max(len(*body.RoutingKey), len(exchange)) > amqp.MaxShortString:
		return badRequest("an exchange name or routing key cannot be longer than %d bytes", amqp.MaxShortString)
	}
	payload, err := decodePayload(*body.Payload, body.Encoding)
	if err != nil {
		return err
	}
	if limit := c.Config.MaxMessageSize; int64(len(payload)) > limit {
		return badRequest("message size %d is larger than configured max size %d", len(payload), limit)
	}
	props, err := encodeProperties(body.Properties)
	if err != nil {
		return err
	}
	// Properties travel in one frame, which a consumer must be able to take.
	if size := len(amqp.AppendContentHeader(nil, 0, 0, props)); size > c.Config.FrameMax {
		return badRequest("the properties need a frame of %d bytes, and frame_max is %d", size, c.Config.FrameMax)
	}
	result, err := client.Publish(amqp.AppendRoute(nil, exchange, *body.RoutingKey), props, payload)
	switch {
	case err != nil:
		return err
	case !result.Confirms():
		return badRequest("Unable to publish message. Check queue limits.")
	}
	return c.send(http.StatusOK, struct {
		Routed  bool     `json:"routed"`
		Ignored []string `json:"ignored_properties,omitempty"`
	}{result == queue.Stored, unknownProperties(body.Properties)})
}

func (c *call) mayPublish() error {
	if reason := c.Alarms.Reason(); reason != "" {
		return unavailable("Publishers are blocked: " + reason)
	}
	return nil
}

func decodePayload(payload, encoding string) ([]byte, error) {
	switch encoding {
	case "string":
		return []byte(payload), nil
	case "base64":
		decoded, err := base64.StdEncoding.DecodeString(payload)
		if err != nil {
			return nil, badRequest("payload is not base64: %v", err)
		}
		return decoded, nil
	}
	return nil, badRequest("payload_encoding must be string or base64")
}

// encodeProperties skips names that are not properties, as RabbitMQ does.
func encodeProperties(given amqp.Table) ([]byte, error) {
	var p amqp.Properties
	for prop := range amqp.PropertyCount {
		value, ok := given.Get(prop.String())
		if ok && value.Kind() != amqp.KindVoid && !setProperty(&p, prop, value) {
			return nil, badRequest("invalid value for property '%s'", prop)
		}
	}
	return p.Append(nil), nil
}

// unknownProperties returns the names that encodeProperties skips.
func unknownProperties(given amqp.Table) (names []string) {
	rest := given.Clone()
	for prop := range amqp.PropertyCount {
		rest.Delete(prop.String())
	}
	for _, f := range rest {
		names = append(names, f.Name)
	}
	return names
}

func setProperty(p *amqp.Properties, prop amqp.Property, value amqp.Value) bool {
	if prop.IsText() {
		text, ok := value.Text()
		p.SetText(prop, []byte(text))
		return ok && len(text) <= amqp.MaxShortString
	}
	if prop == amqp.PropHeaders {
		headers, ok := value.Table()
		p.SetHeaders(headers.AppendRaw(nil))
		return ok || value == amqp.Array()
	}
	n, ok := value.Int()
	switch prop {
	case amqp.PropTimestamp:
		p.SetTimestamp(uint64(n))
		return ok && n >= 0
	case amqp.PropPriority:
		p.SetPriority(uint8(n))
	default:
		p.SetDeliveryMode(uint8(n))
	}
	return ok && n >= 0 && n <= math.MaxUint8
}

func decodeProperties(raw []byte) (table amqp.Table) {
	var p amqp.Properties
	_ = p.Parse(raw) // validated when it was published
	for prop := range amqp.PropertyCount {
		var value amqp.Value
		switch {
		case !p.Has(prop):
			continue
		case prop.IsText():
			value = amqp.String(string(p.Text(prop)))
		case prop == amqp.PropHeaders:
			headers, _ := amqp.DecodeTable(p.Headers())
			value = amqp.TableValue(headers)
		case prop == amqp.PropTimestamp:
			value = amqp.Timestamp(p.Timestamp())
		case prop == amqp.PropPriority:
			value = amqp.Uint8(p.Priority())
		default:
			value = amqp.Uint8(p.DeliveryMode())
		}
		table.Set(prop.String(), value)
	}
	return table
}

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
