package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

var policyTargets = []string{meta.ApplyToAll, meta.ApplyToExchanges, meta.ApplyToQueues, meta.ApplyToClassicQueues, meta.ApplyToQuorumQueues}

// checkPolicy validates a policy, and fills in what it applies to if it does not say.
func checkPolicy(p *metapb.Policy) error {
	p.ApplyTo = cmp.Or(p.ApplyTo, meta.ApplyToAll)
	if err := cmp.Or(checkLabel("policy name", p.Name), checkRecord("policy", p.Name, p.Definition), checkPattern(p.Pattern)); err != nil {
		return err
	}
	if !slices.Contains(policyTargets, p.ApplyTo) {
		return invalidInput("policy '%s': invalid apply-to '%s': expected one of %s", p.Name, p.ApplyTo, strings.Join(policyTargets, ", "))
	}
	if len(p.Definition.GetFields()) == 0 {
		return invalidInput("policy '%s': the definition is empty", p.Name)
	}
	for _, field := range p.Definition.Fields {
		if err := checkPolicyKey(string(field.Name), field.Value, p.Operator); err != nil {
			return invalidInput("policy '%s': %v", p.Name, err)
		}
	}
	if given, missing := incompleteRetry(p.Definition, ""); missing != "" {
		return invalidInput("policy '%s': '%s' needs '%s' as well", p.Name, given, missing)
	}
	return nil
}

// MirroringKey reports whether a policy key is one for RabbitMQ 3's mirrored
// queues. Such keys are accepted and have no effect: every queue is replicated.
func MirroringKey(key string) bool { return strings.HasPrefix(key, "ha-") }

func checkPolicyKey(key string, value *metapb.Value, operator bool) error {
	known := queueSettings[key]
	if key == meta.AlternateArgument {
		known = setting{nameRule, inPolicy}
	}
	switch {
	case MirroringKey(key):
		return nil
	case strings.HasPrefix(key, "federation-"):
		return fmt.Errorf("'%s': federation is not supported", key)
	case key == "max-age" || strings.HasPrefix(key, "stream-"):
		return fmt.Errorf("'%s': streams are not supported", key)
	case known.places&inPolicy == 0:
		return fmt.Errorf("'%s' is not a recognised policy setting", key)
	case operator && known.places&inOperatorPolicy == 0:
		return fmt.Errorf("'%s' cannot be set by an operator policy", key)
	case !known.valid(value):
		return fmt.Errorf("invalid '%s': expected %s, got %s", key, known.accepts, describe(value))
	}
	return nil
}
