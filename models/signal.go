package models

import (
	"fmt"
	"time"

	"github.com/unstale/unstale/client/shared/keys"
)

// The names by which inboxes are run, sent changes and asked.
const (
	InboxWorkflow       = "Inbox"
	ChangeSignal        = "change"   // to an Inbox: what POST /v1/changes takes
	BacklogQuery        = "backlog"  // to an Inbox: answers with Inbox
	RetryingMemo        = "retrying" // an Inbox has it while it holds signals that it could not hand on
	TakeSignalsActivity = "TakeSignals"
)

// InboxID names one of the deployment's inboxes, from 0.
func (d Deployment) InboxID(n int) string { return d.WorkflowID(fmt.Sprint("inbox-", n)) }

// Inbox counts an inbox's signals, over all its runs.
type Inbox struct {
	Taken   int `json:"taken"`
	Waiting int `json:"waiting,omitempty"`
}

// RowID finds one row, by the columns of a unique index.
type RowID struct {
	Table   TableName
	Columns []string
	Values  []keys.Value
}

// Receipt is the answer to one request's changes.
type Receipt struct {
	Accepted   int      `json:"accepted" doc:"Changes that are durable now"`
	Duplicates []string `json:"duplicates,omitempty" doc:"Ids that were seen before; their changes are not applied again"`
	Ignored    int      `json:"ignored,omitempty" doc:"Tombstones, heartbeats, and a stream's changes to tables that no model reads"`
	Waiting    int      `json:"waiting,omitempty" doc:"Accepted changes whose version the primary does not have yet"`
	Unkeyed    []string `json:"unkeyed,omitempty" doc:"Models whose keys neither the change nor its row could name; they are swept"`
	Notes      []string `json:"notes,omitempty"`
}

// Reject records work that failed for good, and had no caller to tell.
type Reject struct {
	ID      uint64    `json:"id"`
	Kind    string    `json:"kind" enum:"outbox,inbox,purge,workflow"`
	Subject string    `json:"subject" doc:"The outbox row, the signal, the purge entry and its key, or the workflow"`
	Cause   string    `json:"cause"`
	At      time.Time `json:"at"`
}
