package models

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Report is what the reader of the log says of itself, twice a second.
type Report struct {
	At       time.Time `json:"at"`
	Instance string    `json:"instance,omitempty"`
	// Problems are the reasons why commits are not reaching the cache now.
	Problems []string `json:"problems,omitempty"`
	Position Position `json:"position"`
	// FreshAt is the time before which every commit is in the cache, except in the models of Behind.
	FreshAt time.Time         `json:"fresh_at,omitzero"`
	Behind  map[string]Behind `json:"behind,omitempty"`
	Backlog Backlog           `json:"backlog"`
	// Transactions counts those that this reader has applied since it began.
	Transactions int64 `json:"transactions,omitempty"`
	// Retention is how much longer the server will keep the log at the checkpoint; zero if for ever.
	Retention Duration `json:"retention,omitempty"`
	Fallback  bool     `json:"fallback,omitempty"`
	// Synced answers State.SyncAsked: all that was committed before then is in the cache, except
	// in the models of Behind. Blockers are what holds up the rest.
	Synced   int64    `json:"synced,omitempty"`
	Blockers []string `json:"blockers,omitempty"`
}

// Behind is a model that waits for something of its own.
type Behind struct {
	FreshAt time.Time `json:"fresh_at,omitzero"`
	Synced  int64     `json:"synced,omitempty"`
	Reason  string    `json:"reason"`
}

// Backlog is the work that has been committed and is not yet in the cache.
type Backlog struct {
	Bytes     uint64 `json:"bytes" doc:"Of binlog that has not been read"`
	Keys      int    `json:"keys" doc:"Read, and not yet right"`
	Workflows int    `json:"workflows" doc:"Running"`
}

// Model returns how far one model has come.
func (r *Report) Model(name string) Behind {
	if behind, ok := r.Behind[name]; ok {
		return behind
	}
	return Behind{FreshAt: r.FreshAt, Synced: r.Synced}
}

// Oldest returns the time before which every commit is in the cache of every model.
func (r *Report) Oldest() time.Time {
	oldest := r.FreshAt
	for _, behind := range r.Behind {
		if behind.FreshAt.Before(oldest) {
			oldest = behind.FreshAt
		}
	}
	return oldest
}

// Blocked builds the error of a sync that stopped before it knew which work to wait for. steps are
// what it was doing then, which need not be the real cause. So the error also lists all that holds
// up the model or, given none, any model.
func (r *Report) Blocked(model string, steps ...string) Blocked {
	problems := strings.Join(r.Problems, "\n")
	steps = slices.DeleteFunc(steps, func(step string) bool { return strings.Contains(problems, step) })
	blocked := Blocked(slices.Concat(steps, r.Problems, r.Blockers))
	for _, name := range slices.Sorted(maps.Keys(r.Behind)) {
		if model == "" || model == name {
			blocked = append(blocked, r.Behind[name].Reason)
		}
	}
	return blocked
}

// Blocked is the error of a sync that ran out of time. It lists what it was waiting for.
type Blocked []string

func (b Blocked) Error() string { return "still waiting for: " + strings.Join(b, "; ") }

// Counts show whether a model's cache is right.
type Counts struct {
	Checked int64 `json:"checked" doc:"Sampled keys that were compared with MySQL"`
	Wrong   int64 `json:"wrong" doc:"Those that differed"`
	Deletes int64 `json:"deletes" doc:"Keys that changes asked to delete"`
	Hits    int64 `json:"delete_hits" doc:"Those that were in Redis"`
}
