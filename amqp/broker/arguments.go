package broker

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	// maxArgumentBytes bounds one table of arguments, which every node keeps in memory.
	maxArgumentBytes = 128 << 10
	// maxUnknownArguments bounds the names that are remembered, and so logged.
	maxUnknownArguments = 1024
)

const (
	queueTypeArgument     = "x-queue-type"
	deadLetterArgument    = "x-dead-letter-exchange"
	deadLetterKeyArgument = "x-dead-letter-routing-key"
)

// rule is the values that an argument or a policy key accepts.
type rule struct {
	accepts string
	valid   func(*metapb.Value) bool
}

func integerRule(accepts string, low, high int64) rule {
	return rule{accepts, func(v *metapb.Value) bool {
		n, ok := v.AsInteger()
		return ok && low <= n && n <= high
	}}
}

func rangeRule(low, high int64) rule {
	return integerRule(fmt.Sprintf("an integer from %d to %d", low, high), low, high)
}

func millisecondsRule(low int64) rule {
	return integerRule(fmt.Sprintf("an integer of milliseconds from %d to %d", low, int64(maxExpirationMillis)), low, maxExpirationMillis)
}

func choiceRule(choices ...string) rule {
	slices.Sort(choices)
	return rule{"one of '" + strings.Join(choices, "', '") + "'", func(v *metapb.Value) bool {
		text, ok := v.AsText()
		return ok && slices.Contains(choices, text)
	}}
}

var (
	countRule   = integerRule("an integer of 0 or more", 0, math.MaxInt64)
	sizeRule    = integerRule("an integer of 1 or more", 1, math.MaxInt32)
	locatorRule = choiceRule("client-local", "balanced", "min-masters", "least-leaders", "random")
	flagRule    = rule{"a boolean", func(v *metapb.Value) bool {
		_, ok := v.GetKind().(*metapb.Value_Flag)
		return ok
	}}
	nameRule = rule{fmt.Sprintf("a string of up to %d bytes", wire.MaxShortString), func(v *metapb.Value) bool {
		text, ok := v.AsText()
		return ok && len(text) <= wire.MaxShortString
	}}
)

// places says where a queue's setting may be given, and how it is treated there.
type places uint8

const (
	// asArgument: with "x-" before its name.
	asArgument places = 1 << iota
	// compared: a redeclare must repeat the argument.
	compared
	inPolicy
	inOperatorPolicy

	fixedArgument = asArgument | compared
	everywhere    = fixedArgument | inPolicy | inOperatorPolicy
)

type setting struct {
	rule
	places places
}

// queueSettings lists what can be said of a queue. x-queue-type is read apart, by queueType.
var queueSettings = map[string]setting{
	"message-ttl":               {millisecondsRule(0), everywhere},
	"expires":                   {millisecondsRule(1), everywhere},
	"max-length":                {countRule, everywhere},
	"max-length-bytes":          {countRule, everywhere},
	"overflow":                  {choiceRule(slices.Collect(maps.Keys(meta.Overflows))...), everywhere},
	"delivery-limit":            {integerRule("an integer (negative for no limit)", math.MinInt64, math.MaxInt64), everywhere},
	"queue-version":             {rangeRule(1, 2), everywhere},
	"queue-master-locator":      {locatorRule, everywhere},
	"queue-leader-locator":      {locatorRule, fixedArgument | inPolicy},
	"dead-letter-exchange":      {nameRule, fixedArgument | inPolicy},
	"dead-letter-routing-key":   {nameRule, fixedArgument | inPolicy},
	"dead-letter-strategy":      {choiceRule("at-most-once", "at-least-once"), fixedArgument | inPolicy},
	"queue-mode":                {choiceRule("default", "lazy"), fixedArgument | inPolicy},
	"message-deduplication":     {flagRule, fixedArgument | inPolicy},
	"delayed-retry-type":        {choiceRule(slices.Collect(maps.Keys(meta.Retries))...), fixedArgument | inPolicy},
	"delayed-retry-min":         {millisecondsRule(0), fixedArgument | inPolicy},
	"delayed-retry-max":         {millisecondsRule(0), fixedArgument | inPolicy},
	"consumer-timeout":          {millisecondsRule(0), asArgument | inPolicy},
	"max-priority":              {rangeRule(0, meta.MaxPriority), fixedArgument},
	"single-active-consumer":    {flagRule, fixedArgument},
	"quorum-initial-group-size": {sizeRule, fixedArgument},
	"target-group-size":         {sizeRule, inPolicy | inOperatorPolicy},
	// These two have no effect, as in RabbitMQ: bodies are never kept in memory.
	"max-in-memory-length": {countRule, asArgument | inPolicy | inOperatorPolicy},
	"max-in-memory-bytes":  {countRule, asArgument | inPolicy | inOperatorPolicy},
}

// queueArgument returns the setting that an argument stands for, or the zero one.
func queueArgument(name string) setting {
	if key, ok := strings.CutPrefix(name, "x-"); ok && queueSettings[key].places&asArgument != 0 {
		return queueSettings[key]
	}
	return setting{}
}

// incompleteRetry names a setting of delayed retry that would do nothing, and the one that it lacks.
func incompleteRetry(settings *metapb.Table, prefix string) (given, missing string) {
	kind, least, most := prefix+"delayed-retry-type", prefix+"delayed-retry-min", prefix+"delayed-retry-max"
	switch {
	case settings.Get(least) == nil && string(settings.Get(kind).GetText()) != "disabled" && settings.Get(kind) != nil:
		return kind, least
	case settings.Get(kind) == nil && settings.Get(least) != nil:
		return least, kind
	case settings.Get(kind) == nil && settings.Get(most) != nil:
		return most, kind
	}
	return "", ""
}

// resource is a queue or an exchange, as refusals name it.
type resource struct{ kind, vhost, name string }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

func (r resource) invalid(argument, format string, args ...any) error {
	return wire.Errorf(wire.PreconditionFailed, "invalid arg '%s' for %v: %s", argument, r, fmt.Sprintf(format, args...))
}

func (r resource) checkArgument(name string, value *metapb.Value, rule rule) error {
	if rule.valid(value) {
		return nil
	}
	return r.invalid(name, "expected %s, got %s", rule.accepts, describe(value))
}

// property is one thing that a redeclare must repeat.
type property struct {
	name              string
	received, current *metapb.Value
}

func flagProperty(name string, received, current bool) property {
	return property{name, metapb.Flag(received), metapb.Flag(current)}
}

func (r resource) checkEquivalent(properties []property) error {
	for _, p := range properties {
		if !proto.Equal(p.received, p.current) {
			return wire.Errorf(wire.PreconditionFailed, "inequivalent arg '%s' for %v: received %s but current is %s",
				p.name, r, describe(p.received), describe(p.current))
		}
	}
	return nil
}

func describe(value *metapb.Value) string {
	switch kind := value.GetKind().(type) {
	case nil:
		return "none"
	case *metapb.Value_Flag:
		return "'" + strconv.FormatBool(kind.Flag) + "'"
	case *metapb.Value_Integer:
		return strconv.FormatInt(kind.Integer, 10)
	case *metapb.Value_Text:
		return fmt.Sprintf("'%.64s'", kind.Text)
	case *metapb.Value_Real:
		return fmt.Sprintf("the floating-point number %g", kind.Real)
	}
	return "a value of another type"
}

// checkName refuses a name or key that AMQP could not carry or the API could not show.
func checkName(what, name string) error {
	switch {
	case !utf8.ValidString(name):
		return wire.Errorf(wire.FrameError, "%s %q is not UTF-8", what, name)
	case len(name) > wire.MaxShortString:
		return wire.Errorf(wire.PreconditionFailed, "%s '%.64s...' is longer than %d bytes", what, name, wire.MaxShortString)
	}
	return nil
}

// checkRecord applies the bounds that queues, exchanges and bindings share.
func checkRecord(what, name string, arguments *metapb.Table) error {
	if proto.Size(arguments) > maxArgumentBytes {
		return wire.Errorf(wire.PreconditionFailed, "the arguments for %s '%s' take more than %d bytes", what, name, maxArgumentBytes)
	}
	return checkName(what, name)
}

// withoutLineBreaks cleans a name as RabbitMQ does.
var withoutLineBreaks = strings.NewReplacer("\r", "", "\n", "").Replace

// noteUnknown logs an x- argument once, so that a misspelling can be found.
func (b *Broker) noteUnknown(r resource, argument string) {
	if strings.HasPrefix(argument, "x-") && b.unknownArguments.add(r.kind+" "+argument) {
		b.log.Warn("unknown argument is kept and ignored", "argument", argument, r.kind, r.name, "vhost", r.vhost)
	}
}

type nameSet struct {
	mu    sync.Mutex
	names map[string]bool
}

// add reports whether the name is new and there was room for it.
func (s *nameSet) add(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names[name] || len(s.names) >= maxUnknownArguments {
		return false
	}
	if s.names == nil {
		s.names = map[string]bool{}
	}
	s.names[name] = true
	return true
}
