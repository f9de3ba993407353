package mgmt

import (
	"encoding/base64"
	"net/http"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
)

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
