package models

import (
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
	// Limit makes the workflow try once, and report what it could not finish. Without one, it retries.
	Limit TimeLimit `json:"limit,omitzero"`
	// Again says that no new change is behind the batch, so that its deletes are not expected to hit.
	Again bool `json:"-"`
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

// AddTables notes tables, as many as are worth showing.
func (o *Origin) AddTables(tables ...string) {
	for _, table := range tables {
		if len(o.Tables) < 20 && !slices.Contains(o.Tables, table) {
			o.Tables = append(o.Tables, table)
		}
	}
}

// BulkKeys is the number of keys from which a change is Bulk, and a batch is that of a backlog.
const BulkKeys = 10_000

// maxBatchBytes keeps a batch, in base64, under Temporal's limit of 2 MiB for a payload.
const maxBatchBytes = 768 << 10

// Batch lists the keys in the order of their models, and without fingerprints.
func (d Dirty) Batch(origin Origin) Batch {
	b := Batch{Origin: origin}
	for _, scope := range slices.SortedFunc(maps.Keys(d), func(a, b Scope) int { return strings.Compare(a.Model, b.Model) }) {
		if len(d[scope]) > 0 {
			b.Work = append(b.Work, Work{Scope: scope, Targets: d[scope].Targets()})
		}
	}
	return b
}

// Split cuts a batch into those that fit a payload and have at most maxKeys keys.
func (b Batch) Split(maxKeys int) []Batch {
	var parts []Batch
	size, count := maxBatchBytes, 0
	for _, work := range b.Work {
		for rest := work.Targets; len(rest) > 0; {
			if size >= maxBatchBytes || count >= maxKeys {
				parts, size, count = append(parts, Batch{Origin: b.Origin, Limit: b.Limit}), 0, 0
			}
			n, previous := 0, ""
			for ; n < len(rest) && size < maxBatchBytes && count < maxKeys; n++ {
				size, count, previous = size+rest[n].size(previous), count+1, rest[n].Key
			}
			work.Targets, rest = rest[:n:n], rest[n:]
			last := &parts[len(parts)-1]
			last.Work = append(last.Work, work)
		}
	}
	return parts
}

// Cut returns the first keys of a batch, and the rest.
func (b Batch) Cut(keys int) (first, rest Batch) {
	first, rest = b, b
	first.Work = nil
	for ; len(rest.Work) > 0 && keys >= len(rest.Work[0].Targets); rest.Work = rest.Work[1:] {
		first.Work = append(first.Work, rest.Work[0])
		keys -= len(rest.Work[0].Targets)
	}
	if len(rest.Work) > 0 && keys > 0 {
		rest.Work = slices.Clone(rest.Work)
		head := rest.Work[0]
		head.Targets = head.Targets[:keys:keys]
		rest.Work[0].Targets = rest.Work[0].Targets[keys:]
		first.Work = append(first.Work, head)
	}
	return first, rest
}

// Merge returns the keys of both batches, each once, under the origin of the second. It uses no
// map, so that workflows may call it.
func (b Batch) Merge(other Batch) Batch {
	merged := Batch{Origin: other.Origin, Work: slices.Clone(b.Work)}
	for _, work := range other.Work {
		i := slices.IndexFunc(merged.Work, func(w Work) bool { return w.Scope == work.Scope && w.Fingerprint == work.Fingerprint })
		if i < 0 {
			merged.Work = append(merged.Work, work)
			continue
		}
		all := slices.Concat(merged.Work[i].Targets, work.Targets)
		slices.SortStableFunc(all, func(a, b Target) int { return CompareKeys(a.Key, b.Key) })
		targets := all[:0]
		for _, t := range all {
			if n := len(targets); n == 0 || targets[n-1].Key != t.Key {
				targets = append(targets, t)
			} else if last := &targets[n-1]; len(last.Members) == 0 || len(t.Members) == 0 || len(last.Members)+len(t.Members) > maxMembers {
				last.Members = nil
			} else {
				last.Members = slices.Concat(last.Members, t.Members)
			}
		}
		merged.Work[i].Targets = targets
	}
	return merged
}

// Dirty is the inverse of Dirty.Batch.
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
