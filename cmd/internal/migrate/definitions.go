package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/internal/client"
)

// entry is one record of an export: the fields that decide whether it is copied, and all of it as it came.
type entry struct {
	Name, Vhost, Type, Component string
	ApplyTo                      string `json:"apply-to"`
	Destination                  string
	DestinationType              string `json:"destination_type"`
	Arguments                    table
	raw                          json.RawMessage
}

func (e *entry) UnmarshalJSON(data []byte) error {
	type fields entry
	e.raw = slices.Clone(data)
	return json.Unmarshal(data, (*fields)(e))
}

func (e entry) MarshalJSON() ([]byte, error) { return e.raw, nil }

// export is a broker's definitions by section.
type export map[string]json.RawMessage

// remove takes entries out of a section, and returns them.
func (x export) remove(section string, unwanted func(entry) bool) (removed []entry, err error) {
	if x[section] == nil {
		return nil, nil
	}
	var entries []entry
	if err := json.Unmarshal(x[section], &entries); err != nil {
		return nil, fmt.Errorf("section '%s' of the source's definitions: %w", section, err)
	}
	kept := []entry{}
	for _, e := range entries {
		if unwanted(e) {
			removed = append(removed, e)
		} else {
			kept = append(kept, e)
		}
	}
	x[section], err = json.Marshal(kept)
	return removed, err
}

// removeUnsupported takes out what Warren would refuse for lack of the feature, and names it.
func (x export) removeUnsupported() (names []string, err error) {
	streams, badQueues := x.remove("queues", func(q entry) bool { return q.Type == stream || q.Arguments["x-queue-type"] == stream })
	isStream := map[[2]string]bool{}
	for _, q := range streams {
		isStream[[2]string{q.Vhost, q.Name}] = true
	}
	_, badBindings := x.remove("bindings", func(b entry) bool {
		return b.DestinationType == "queue" && isStream[[2]string{b.Vhost, b.Destination}]
	})
	policies, badPolicies := x.remove("policies", func(p entry) bool { return p.ApplyTo == "streams" })
	parameters, badParameters := x.remove("parameters", func(p entry) bool { return p.Component != "vhost-limits" && p.Component != "operator_policy" })
	for kind, entries := range map[string][]entry{stream: streams, "stream policy": policies, "": parameters} {
		for _, e := range entries {
			names = append(names, fmt.Sprintf("%s '%s' in vhost '%s'", cmp.Or(kind, e.Component), e.Name, e.Vhost))
		}
	}
	slices.Sort(names)
	return names, cmp.Or(badQueues, badBindings, badPolicies, badParameters)
}

func (m *Migration) copyDefinitions(ctx context.Context) error {
	definitions, err := client.Get[export](ctx, m.Source, client.Path("definitions"))
	if err != nil {
		return fmt.Errorf("read the source's definitions: %w", err)
	}
	unsupported, err := definitions.removeUnsupported()
	if err != nil {
		return err
	}
	if len(unsupported) > 0 && !m.SkipUnsupported {
		return fmt.Errorf("nothing was copied, as Warren does not support %s; --skip-unsupported leaves these out", strings.Join(unsupported, ", "))
	}
	// Replacing the user who runs the migration could lock out this run and the next.
	own, err := definitions.remove("users", func(u entry) bool { return u.Name == m.Target.User })
	if err != nil {
		return err
	}
	body, err := json.Marshal(definitions)
	if err != nil {
		return err
	}
	if _, err := m.Target.Send(ctx, http.MethodPost, client.Path("definitions"), body); err != nil {
		return fmt.Errorf("import the definitions: %w", err)
	}
	m.Note("Copied the definitions.")
	for _, name := range unsupported {
		m.Note("Left out: " + name + ".")
	}
	if len(own) > 0 {
		m.Note(fmt.Sprintf("User '%s' runs this migration, and keeps the password and tags that it has in Warren.", m.Target.User))
	}
	return nil
}
