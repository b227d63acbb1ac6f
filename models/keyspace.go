package models

import "github.com/unstale/unstale/client/shared/keys"

// Keyspace is all that is needed to recognise a model's keys without its config or its table.
type Keyspace struct {
	Templates []string      `json:"templates"`
	Except    []string      `json:"except,omitempty"`
	Columns   []keys.Column `json:"columns"`
	Filled    bool          `json:"filled"`
}
