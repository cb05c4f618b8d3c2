package main

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/internal/client"
)

// Scripts depend on these exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3
	exitDenied      = 4
	exitNotFound    = 5
	exitIncomplete  = 6
	exitInterrupted = 130
)

// usageError is a mistake in the command line.
type usageError struct{ error }

// incompleteError says that a command worked, but not all is as the user would want.
type incompleteError string

func (e incompleteError) Error() string { return string(e) }

func exitCode(err error) int {
	var (
		overHTTP = &client.Refusal{}
		overAMQP = &amqp.Error{}
	)
	errors.As(err, &overHTTP)
	errors.As(err, &overAMQP)
	switch {
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.As(err, new(incompleteError)):
		return exitIncomplete
	case errors.Is(err, client.ErrUnreachable), overHTTP.Status >= http.StatusBadGateway, overAMQP.Code == amqp.ConnectionForced:
		return exitUnavailable
	case overHTTP.Status == http.StatusUnauthorized, overHTTP.Status == http.StatusForbidden, overAMQP.Code == amqp.AccessRefused:
		return exitDenied
	case overHTTP.Status == http.StatusNotFound, overAMQP.Code == amqp.NotFound:
		return exitNotFound
	}
	return exitFailed
}

// loginInURL finds a password in a misplaced argument, which the parser quotes.
var loginInURL = regexp.MustCompile(`://[^/:\s]*:.*@`)

func describe(err error) string {
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	return loginInURL.ReplaceAllString(strings.ReplaceAll(err.Error(), "\n", "; "), "://...@")
}
