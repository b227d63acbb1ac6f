package models

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

// Model is a Spec that has been checked against the schema.
type Model struct {
	Spec
	Source TableName
	Keys   []*Template
	// MemberTemplate names a row within a collection; other models have none.
	MemberTemplate *Template
	// Triggers are the model's own table, and then its watches.
	Triggers []*Trigger
	// Views are those that the model's SQL reads.
	Views []TableName
	// Purgers are the purge entries, in their order.
	Purgers []*Purger

	hashed      sync.Once
	fingerprint string
}

// Trigger is one way in which a table's changes dirty a model.
type Trigger struct {
	Table TableName
	// Changed limits updates to those that change one of these columns, or one that names a key.
	Changed []string
	// Keys render a changed row as the model's keys or, if there is a Lookup, as its arguments.
	Keys   []*Template
	Lookup string
	Member *Template
	Tenant string
}

// Template finds the template that names key, and the values that it was made from.
func (m *Model) Template(key string) (*Template, []Value, bool) {
	for _, t := range m.Keys {
		if row, ok := t.Parse(key); ok {
			return t, row, true
		}
	}
	return nil, nil, false
}

// Fits reports whether one of the model's templates names key.
func (m *Model) Fits(key string) bool {
	_, _, ok := m.Template(key)
	return ok
}

// Doubtful reports whether a key that fits the model might still be someone else's.
func (m *Model) Doubtful(key string) bool {
	if !slices.ContainsFunc(m.Keys, func(t *Template) bool { return t.Doubtful(key) }) {
		return false
	}
	t, _, ok := m.Template(key)
	return ok && t.Doubtful(key)
}

// Fingerprint changes whenever values cached under the old spec may be wrong under the new.
func (m *Model) Fingerprint() string {
	m.hashed.Do(func() { m.fingerprint = m.hash() })
	return m.fingerprint
}

func (m *Model) hash() string {
	// A tuning field is not listed, and a new field is omitted while empty, so that neither a new
	// TTL nor an upgrade sweeps the cache.
	text, _ := json.Marshal(struct {
		Table, Where, Version, Query, Member, Score string `json:",omitempty"`
		Strategy                                    Strategy
		Many                                        bool     `json:",omitempty"`
		Key, Columns, Changed                       []string `json:",omitempty"`
		Watch                                       []Watch  `json:",omitempty"`
	}{m.Source.String(), m.Where, m.VersionColumn, m.Query, m.Member, m.Score, m.Strategy, m.Rows == "many", m.Key, m.Columns, m.Changed, m.Watch})
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

// Keyspace is all that is needed to recognise a model's keys once the model is gone.
type Keyspace struct {
	Templates []string `json:"templates"`
	Columns   []Column `json:"columns"`
	Filled    bool     `json:"filled"`
}

// Keyspace describes the model's keys.
func (m *Model) Keyspace() Keyspace {
	space := Keyspace{Templates: m.Key, Filled: m.Fills()}
	for _, t := range m.Keys {
		space.Columns = append(space.Columns, t.Columns...)
	}
	return space
}

// Retired returns a model that can only recognise and delete the keys of the space.
func (k Keyspace) Retired(name string) (*Model, error) {
	m, table := &Model{Spec: Spec{Name: name, Strategy: Invalidate}}, Table{Columns: k.Columns}
	for _, source := range k.Templates {
		t, err := NewTemplate(source, k.Filled, table.Column)
		if err != nil {
			return nil, fmt.Errorf("read the retired key %q: %w", source, err)
		}
		m.Keys = append(m.Keys, t)
	}
	return m, nil
}

// Catalog is a deployment's models, in the order of the config.
type Catalog []*Model

// Named finds a model, or returns nil.
func (c Catalog) Named(name string) *Model {
	if i := slices.IndexFunc(c, func(m *Model) bool { return m.Name == name }); i >= 0 {
		return c[i]
	}
	return nil
}

// Owner finds the model that names key, or returns nil.
func (c Catalog) Owner(key string) *Model {
	for _, m := range c {
		if m.Fits(key) {
			return m
		}
	}
	return nil
}

// Names lists the models' names.
func (c Catalog) Names() []string {
	names := make([]string, len(c))
	for i, m := range c {
		names[i] = m.Name
	}
	return names
}

// Fingerprints lists the models' fingerprints.
func (c Catalog) Fingerprints() []string {
	fingerprints := make([]string, len(c))
	for i, m := range c {
		fingerprints[i] = m.Fingerprint()
	}
	return fingerprints
}

// CheckOverlaps refuses templates that can name the same key. Within one model that only deletes,
// they do no harm.
func (c Catalog) CheckOverlaps(problems *Problems) {
	for i, m := range c {
		for j, t := range m.Keys {
			for _, other := range c[:i+1] {
				for k, o := range other.Keys {
					if (other != m || k < j && m.Fills()) && t.Overlaps(o) {
						problems.Add(m.Path("key"), "%q can name the same key as %q of %s; give one a prefix of its own or, if one key depends on two tables, keep one model and add a watch",
							t.Source, o.Source, other.Name)
					}
				}
			}
		}
	}
}
