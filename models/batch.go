package models

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Work is dirty keys of one scope.
type Work struct {
	Scope
	// Fingerprint is that of the model which named the keys. A worker with another deletes them.
	Fingerprint string  `json:"fingerprint,omitempty"`
	Targets     Targets `json:"targets"`
}

// Batch is the input of a workflow that makes keys right.
type Batch struct {
	Origin Origin `json:"origin,omitzero"`
	Work   []Work `json:"work"`
}

// Origin says which changes dirtied a batch's keys.
type Origin struct {
	Tables       []string `json:"tables,omitempty"`
	From         string   `json:"from,omitempty"`
	To           string   `json:"to,omitempty"`
	Transactions int      `json:"transactions,omitempty"`
	// Server is the identity of the primary that the changes were read from.
	Server string `json:"server,omitempty"`
	// Schema changes whenever a table's definition may have, so that workers read it again.
	Schema int64 `json:"schema,omitempty"`
}

// maxBatchBytes keeps a batch, in base64, under Temporal's limit of 2 MiB for a payload.
const maxBatchBytes = 768 << 10

// Batches cuts d into workflow inputs of at most maxKeys keys.
func (c Catalog) Batches(d Dirty, origin Origin, maxKeys int) []Batch {
	var batches []Batch
	size, count := maxBatchBytes, 0
	for _, scope := range slices.SortedFunc(maps.Keys(d), func(a, b Scope) int { return strings.Compare(a.Model, b.Model) }) {
		work := Work{Scope: scope}
		if m := c.Named(scope.Model); m != nil {
			work.Fingerprint = m.Fingerprint()
		}
		for rest := d[scope].Targets(); len(rest) > 0; {
			if size >= maxBatchBytes || count >= maxKeys {
				batches, size, count = append(batches, Batch{Origin: origin}), 0, 0
			}
			n := 0
			for ; n < len(rest) && size < maxBatchBytes && count < maxKeys; n++ {
				size, count = size+rest[n].size(), count+1
			}
			work.Targets, rest = rest[:n:n], rest[n:]
			last := &batches[len(batches)-1]
			last.Work = append(last.Work, work)
		}
	}
	return batches
}

// Dirty is the inverse of Batches.
func (b Batch) Dirty() Dirty {
	d := Dirty{}
	for _, work := range b.Work {
		d.In(work.Scope).AddTargets(work.Targets)
	}
	return d
}

// Models lists the batch's models.
func (b Batch) Models() []string {
	var names []string
	for _, work := range b.Work {
		names = append(names, work.Model)
	}
	return slices.Compact(names)
}

// Len counts the batch's keys.
func (b Batch) Len() (n int) {
	for _, work := range b.Work {
		n += len(work.Targets)
	}
	return n
}

// Outcome counts what became of keys.
type Outcome struct {
	Published   int    `json:"published,omitempty"`
	Deleted     int    `json:"deleted,omitempty"`
	Superseded  int    `json:"superseded,omitempty" doc:"A later change or a delete took over"`
	Skipped     int    `json:"skipped,omitempty" doc:"Not cached, under fill: cached"`
	DeadLetters int    `json:"dead_letters,omitempty"`
	Cause       string `json:"cause,omitempty" doc:"Of the first dead letter"`
}

// Add adds another outcome's counts.
func (o *Outcome) Add(other Outcome) {
	o.Published += other.Published
	o.Deleted += other.Deleted
	o.Superseded += other.Superseded
	o.Skipped += other.Skipped
	o.DeadLetters += other.DeadLetters
	o.Cause = cmp.Or(o.Cause, other.Cause)
}
