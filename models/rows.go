package models

import (
	"fmt"
	"time"
)

// State is the one row that says who a deployment is, who reads its log, and how far.
type State struct {
	ID         int
	Deployment Deployment
	Checkpoint *Position `gorm:"serializer:json"`
	Report     Report    `gorm:"serializer:json"`
	// Shards are the Redis processes that the cache was last known to be right on.
	Shards []string `gorm:"serializer:json"`

	// The lease: Term rises with each new reader and fences the last one's writes, and Beat with
	// each write. Holder is empty once a reader has stepped down.
	Holder     string
	Term, Beat int64

	// Revision rises when switches, shapes, sweeps, dead letters, queued keys or keys in doubt change.
	Revision int64
	// SyncAsked rises when an instance that is not the reader wants to sync.
	SyncAsked int64
}

// Shape is a model as it last ran, so that a change to it is noticed across restarts.
type Shape struct {
	Model       string `gorm:"primaryKey;size:191"`
	Fingerprint string
	Keyspace    Keyspace `gorm:"serializer:json"`
}

// RetiredKeyspace is the keys of a model that has since changed or left the config. Workflows that
// were started for it may still delete them.
type RetiredKeyspace struct {
	Model       string   `gorm:"primaryKey;size:100"`
	Fingerprint string   `gorm:"primaryKey;size:32"`
	Keyspace    Keyspace `gorm:"serializer:json"`
	RetiredAt   time.Time
}

// DoubtPage lists some keys that a sweep left in doubt: they fit the model's template, and nothing
// shows whether they are its own, and so may be stale, or are other data of the application's.
type DoubtPage struct {
	ID    uint64
	Model string `gorm:"size:100;index"`
	// Job is the sweep's. When that ends, its pages replace those of earlier sweeps that are as Late.
	Job      string `gorm:"size:191"`
	Late     bool
	KeyCount int
	Keys     Targets `gorm:"column:key_names;serializer:json"`
}

// KeptKeys are those keys in doubt that an operator has called the application's.
type KeptKeys struct {
	Model string  `gorm:"primaryKey;size:100"`
	Keys  Targets `gorm:"column:key_names;serializer:json"`
}

// Sweep records the sweeps that a model is owed. Each cause adds one to Owed, and a sweep that
// finishes raises Done to what Owed was when it began, so that causes coalesce.
type Sweep struct {
	Name    string `gorm:"primaryKey;size:191"`
	Model   string
	Retired *Keyspace `gorm:"serializer:json"`
	// Late sweeps wait for the replicas. Like second deletes, they do not hold up a sync.
	Late       bool
	Reason     string
	Owed, Done int64
	// Token is new with each cause. A state that is restored from a backup repeats values of Owed.
	Token string `gorm:"size:16"`
}

// JobID names the job that answers the causes so far.
func (s Sweep) JobID(d Deployment) string {
	return d.WorkflowID(fmt.Sprintf("sweep-%s-%d-%s", s.Name, s.Owed, s.Token))
}

// SweepOf describes a sweep of a model's keys.
func SweepOf(model, reason string) Sweep { return Sweep{Name: model, Model: model, Reason: reason} }

// LateSweepOf describes one that first waits for the replicas.
func LateSweepOf(model, reason string) Sweep {
	return Sweep{Name: model + "+replicas", Model: model, Reason: reason, Late: true}
}

// Queued is dirty keys that the binlog will not bring again, kept until their workflow is done.
type Queued struct {
	ID uint64
	// PausedBy is the switch that they wait for, if any. Such a row holds keys of one model.
	PausedBy uint64 `gorm:"index:idx_unstale_queued_next"`
	Model    string `gorm:"size:100"`
	// TakenIn is the term of the reader that has them in a batch. Any other takes them again.
	TakenIn  int64 `gorm:"index:idx_unstale_queued_next"`
	KeyCount int
	Batch    Batch `gorm:"serializer:json"`
}

// Tally counts, for one model and hour, what shows whether its cache is right.
type Tally struct {
	Model string `gorm:"primaryKey;size:100"`
	Hour  int64  `gorm:"primaryKey;autoIncrement:false"` // since 1970
	Counts
}

// Counts are the figures of a Tally.
type Counts struct {
	Checked int64 `json:"checked" doc:"Sampled keys that were compared with MySQL"`
	Wrong   int64 `json:"wrong" doc:"Those that differed"`
	Deletes int64 `json:"deletes" doc:"Keys that changes asked to delete"`
	Hits    int64 `json:"delete_hits" doc:"Those that were in Redis"`
}

// LetterStatus is where a dead letter stands.
type LetterStatus string

// The statuses. All but Open are closed.
const (
	Open     LetterStatus = "open"
	Resolved LetterStatus = "resolved"
	Ignored  LetterStatus = "ignored"
)

// DeadLetter is a key that could not be refreshed, and was deleted instead.
type DeadLetter struct {
	ID         uint64       `json:"id"`
	Model      string       `json:"model" gorm:"size:100;uniqueIndex:idx_unstale_letter_key"`
	KeyHash    string       `json:"-" gorm:"size:64;uniqueIndex:idx_unstale_letter_key"`
	RawKey     []byte       `json:"-"`
	Key        string       `json:"key" gorm:"-" doc:"Empty in the one letter that stands for all keys past a model's limit"`
	Change     Origin       `json:"change" gorm:"column:origin;serializer:json"`
	Cause      string       `json:"cause"`
	Attempts   int          `json:"attempts"`
	Status     LetterStatus `json:"status" gorm:"size:16;index" enum:"open,resolved,ignored"`
	WorkflowID string       `json:"workflow_id,omitempty"`
	FirstAt    time.Time    `json:"first_at"`
	LastAt     time.Time    `json:"last_at"`
	ClosedAt   *time.Time   `json:"closed_at,omitempty"`
}
