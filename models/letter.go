package models

import (
	"time"
)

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
	Model      string       `json:"model"`
	Key        string       `json:"key" doc:"Empty in the one letter that stands for all keys past a model's limit"`
	Change     Origin       `json:"change"`
	Cause      string       `json:"cause"`
	Attempts   int          `json:"attempts"`
	Status     LetterStatus `json:"status" enum:"open,resolved,ignored"`
	WorkflowID string       `json:"workflow_id,omitempty"`
	FirstAt    time.Time    `json:"first_at"`
	LastAt     time.Time    `json:"last_at"`
	ClosedAt   *time.Time   `json:"closed_at,omitempty"`
}
