package models

import "time"

// State is the one row that says who a deployment is and how far it has come.
type State struct {
	ID         int
	Deployment Deployment
	Checkpoint *Position `gorm:"serializer:json"`
	// FreshAt is the time before which every commit is in the cache.
	FreshAt *time.Time
}

// Shape is a model as it last ran, so that a change to it is noticed across restarts.
type Shape struct {
	Model       string `gorm:"primaryKey;size:191"`
	Fingerprint string
	Keyspace    Keyspace `gorm:"serializer:json"`
}

// Sweep records the sweeps that a model is owed. Each cause adds one to Owed, and a sweep that
// finishes raises Done to what Owed was when it began, so that causes coalesce.
type Sweep struct {
	Name       string `gorm:"primaryKey;size:191"` // the model's, plus its fingerprint if it is retired
	Model      string
	Retired    *Keyspace `gorm:"serializer:json"`
	Reason     string
	Owed, Done int64
}

// Parked is dirty keys that wait for a switch to stop pausing them.
type Parked struct {
	ID       uint64
	SwitchID uint64 `gorm:"index"`
	KeyCount int
	Batch    Batch `gorm:"serializer:json"`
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
