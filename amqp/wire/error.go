package wire

import (
	"fmt"
	"strconv"
	"unicode/utf8"
)

// Code is an AMQP reply code.
type Code uint16

// The reply codes of AMQP 0-9-1.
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

// String returns the code's name in the specification, such as NOT_FOUND.
func (c Code) String() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return strconv.Itoa(int(c))
}

// Error is a refusal to be sent to a client in a close method.
type Error struct {
	Code   Code
	Detail string
	// Connection is set if the error closes the connection, not just a channel.
	Connection bool
}

// Errorf returns an error at the level that the specification gives its code.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{
		Code:       code,
		Detail:     fmt.Sprintf(format, args...),
		Connection: code >= FrameError || code == ConnectionForced || code == InvalidPath,
	}
}

// Error returns "CODE_NAME - detail", a shape that clients parse.
func (e *Error) Error() string { return e.Code.String() + " - " + e.Detail }

// ReplyText returns the error's text as valid UTF-8 that fits a short string.
// Some clients fail on anything else, and would lose the reason for the close.
func (e *Error) ReplyText() string {
	text := make([]byte, 0, MaxShortString)
	for _, r := range e.Error() {
		if len(text)+utf8.RuneLen(r) > MaxShortString {
			break
		}
		text = utf8.AppendRune(text, r)
	}
	return string(text)
}

// Reason returns the fields of the close that reports e. The cause is the
// method that failed, or zero.
func (e *Error) Reason(cause MethodID) CloseReason {
	return CloseReason{Code: e.Code, Text: e.ReplyText(), Cause: cause}
}
