package amqp

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// Code is a reply code.
type Code uint16

// The reply codes.
const (
	ReplySuccess       Code = 200
	ContentTooLarge    Code = 311
	NoRoute            Code = 312
	NoConsumers        Code = 313
	ConnectionForced   Code = 320
	InvalidPath        Code = 402
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var codeNames = map[Code]string{
	ReplySuccess:       "REPLY_SUCCESS",
	ContentTooLarge:    "CONTENT_TOO_LARGE",
	NoRoute:            "NO_ROUTE",
	NoConsumers:        "NO_CONSUMERS",
	ConnectionForced:   "CONNECTION_FORCED",
	InvalidPath:        "INVALID_PATH",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	ResourceError:      "RESOURCE_ERROR",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

// String returns the name that starts a reply text, such as NOT_FOUND.
func (c Code) String() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return fmt.Sprintf("CODE_%d", uint16(c))
}

// Error is a protocol exception: what a close method tells the peer.
type Error struct {
	Code   Code
	Detail string
	// ClassID and MethodID name the offending method, or are zero.
	ClassID, MethodID uint16
}

// Errorf returns an Error with a formatted detail and no offending method.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Error returns "NAME - detail" in full.
func (e *Error) Error() string { return e.Code.String() + " - " + e.Detail }

// Text returns the reply text: "NAME - detail", cut on a rune boundary to fit a
// short string.
func (e *Error) Text() string {
	text := e.Error()
	if len(text) <= MaxShortString {
		return text
	}
	end := MaxShortString
	for end > MaxShortString-utf8.UTFMax+1 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// ClosesConnection reports whether the error ends the connection and not only
// the channel. During the handshake there is no channel, so every error does.
func (e *Error) ClosesConnection() bool {
	switch e.Code {
	case ContentTooLarge, NoRoute, NoConsumers, AccessRefused, NotFound, ResourceLocked, PreconditionFailed:
		return false
	default:
		return true
	}
}

// In returns a copy of e that names id as the offending method.
func (e *Error) In(id MethodID) *Error {
	return &Error{Code: e.Code, Detail: e.Detail, ClassID: id.Class(), MethodID: id.Method()}
}

// Reason returns the arguments of the close method that reports e.
func (e *Error) Reason() CloseReason {
	return CloseReason{ReplyCode: e.Code, ReplyText: e.Text(), ClassID: e.ClassID, MethodID: e.MethodID}
}

// AsError returns the Error in err, or else an internal error with its text.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return Errorf(InternalError, "%v", err)
}
