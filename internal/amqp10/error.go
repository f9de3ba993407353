package amqp10

import "fmt"

// Condition names a kind of error on the wire.
type Condition string

// The conditions of the specification that StowMQ sends or acts on.
const (
	InternalError         Condition = "amqp:internal-error"
	NotFound              Condition = "amqp:not-found"
	UnauthorizedAccess    Condition = "amqp:unauthorized-access"
	DecodeError           Condition = "amqp:decode-error"
	ResourceLimitExceeded Condition = "amqp:resource-limit-exceeded"
	NotAllowed            Condition = "amqp:not-allowed"
	InvalidField          Condition = "amqp:invalid-field"
	NotImplemented        Condition = "amqp:not-implemented"
	ResourceLocked        Condition = "amqp:resource-locked"
	PreconditionFailed    Condition = "amqp:precondition-failed"
	ResourceDeleted       Condition = "amqp:resource-deleted"
	IllegalState          Condition = "amqp:illegal-state"
	FrameSizeTooSmall     Condition = "amqp:frame-size-too-small"
	ConnectionForced      Condition = "amqp:connection:forced"
	FramingError          Condition = "amqp:connection:framing-error"
	HandleInUse           Condition = "amqp:session:handle-in-use"
	UnattachedHandle      Condition = "amqp:session:unattached-handle"
	TransferLimitExceeded Condition = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   Condition = "amqp:link:message-size-exceeded"
)

// Error says why a link, session or connection has ended, or why a message was rejected.
type Error struct {
	Condition   Condition
	Description string
}

// Errorf returns an Error with a formatted description.
func Errorf(condition Condition, format string, args ...any) *Error {
	return &Error{condition, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Description == "" {
		return string(e.Condition)
	}
	return string(e.Condition) + ": " + e.Description
}

func (f *fields) error() *Error {
	inner, present := f.composite("error", DescriptorError)
	if !present {
		return nil
	}
	e := &Error{Condition(inner.text("condition")), inner.text("description")}
	f.adopt(&inner)
	return e
}

func (c Composite) error(e *Error) Composite {
	if e == nil {
		return c.Null()
	}
	return c.Field(BeginComposite(c.Bytes, DescriptorError).Symbol(string(e.Condition)).String(e.Description).End())
}
