package amqp10

import (
	"cmp"
	"errors"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/broker"
)

const (
	// maxDescription is the most bytes of a reason, which may quote the client.
	maxDescription = 1024
	// errorOverhead is room for all that a frame has beside the description of its error.
	errorOverhead = 128
)

var conditionOfCode = map[amqp.Code]wire.Condition{
	amqp.ContentTooLarge:    wire.MessageSizeExceeded,
	amqp.ConnectionForced:   wire.ConnectionForced,
	amqp.AccessRefused:      wire.UnauthorizedAccess,
	amqp.NotFound:           wire.NotFound,
	amqp.ResourceLocked:     wire.ResourceLocked,
	amqp.PreconditionFailed: wire.PreconditionFailed,
	amqp.FrameError:         wire.DecodeError,
	amqp.SyntaxError:        wire.DecodeError,
	amqp.CommandInvalid:     wire.InvalidField,
	amqp.ResourceError:      wire.ResourceLimitExceeded,
	amqp.NotAllowed:         wire.NotAllowed,
	amqp.NotImplemented:     wire.NotImplemented,
}

// explain turns an error of the wire format or of the broker into one that fits a frame. Nil stays nil.
func (c *connection) explain(err error) *wire.Error {
	if err == nil {
		return nil
	}
	var reason wire.Error
	if own, ok := errors.AsType[*wire.Error](err); ok {
		reason = *own
	} else {
		e := amqp.AsError(err)
		reason = wire.Error{Condition: cmp.Or(conditionOfCode[e.Code], wire.InternalError), Description: e.Detail}
		if broker.IsForeignUserID(e) {
			reason.Condition = wire.UnauthorizedAccess
		}
	}
	size := min(len(reason.Description), maxDescription, c.maxOutgoingFrame-errorOverhead)
	reason.Description = strings.ToValidUTF8(reason.Description[:size], "")
	return &reason
}
