package models

import (
	"cmp"
	"time"
)

// Outcome counts what became of keys.
type Outcome struct {
	Published   int    `json:"published,omitempty"`
	Deleted     int    `json:"deleted,omitempty"`
	Superseded  int    `json:"superseded,omitempty" doc:"A later change or a delete took over"`
	Skipped     int    `json:"skipped,omitempty" doc:"Not cached, and left so"`
	Refused     int    `json:"refused,omitempty" doc:"Outside every keyspace of their model, and left alone"`
	DeadLetters int    `json:"dead_letters,omitempty"`
	Cause       string `json:"cause,omitempty" doc:"Of the first dead letter"`
}

// Add adds another outcome's counts.
func (o *Outcome) Add(other Outcome) {
	o.Published += other.Published
	o.Deleted += other.Deleted
	o.Superseded += other.Superseded
	o.Skipped += other.Skipped
	o.Refused += other.Refused
	o.DeadLetters += other.DeadLetters
	o.Cause = cmp.Or(o.Cause, other.Cause)
}

// TimeLimit says when a refresh gives up on one model's part of a batch. A zero field is no limit.
type TimeLimit struct {
	// Total bounds the whole part.
	Total Duration `json:"total,omitempty"`
	// Stall bounds the time in which none of the part's keys is finished or, while it waits its turn, none of the model's.
	Stall Duration `json:"stall,omitempty"`
}

// SlowShare is how much longer than the others a model may take, and go on sharing workflows with them.
func (l TimeLimit) SlowShare() time.Duration { return l.Stall.Std() / 4 }

// Applied is the result of refreshing a batch.
type Applied struct {
	Outcome
	// Unfinished lists the keys that a batch with a Limit has given up on. They may still be stale.
	Unfinished []Unfinished `json:"unfinished,omitempty"`
	// Slow lists the models that a batch with a Limit has waited for long after the first was done, or
	// that finished some of their keys and then ran out of time.
	Slow []string `json:"slow,omitempty"`
	// LongestLoad is how long the slowest query took.
	LongestLoad Duration `json:"longest_load,omitempty"`
}

// Unfinished is keys whose refresh failed or ran out of time.
type Unfinished struct {
	Work
	Cause string `json:"cause"`
}
