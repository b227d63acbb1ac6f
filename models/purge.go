package models

import "fmt"

// The names of the workflow and activity that call one purge entry's URLs.
const (
	PurgeURLsWorkflow = "PurgeURLs"
	PurgeURLsActivity = "PurgeURLs"
)

// PurgeEntry names a Purge, by its place in its model's list.
type PurgeEntry struct {
	Model string `json:"model"`
	Index int    `json:"index"`
}

func (e PurgeEntry) String() string { return fmt.Sprintf("models.%s.purge.%d", e.Model, e.Index) }

// OwedPurge is a key whose URL has yet to be called. Round rises when the key changes again, so
// that a call which began before that does not settle it.
type OwedPurge struct {
	ID       uint64
	Entry    string `gorm:"size:100;uniqueIndex:idx_unstale_purge_key;index:idx_unstale_purge_next"`
	KeyHash  string `gorm:"size:64;uniqueIndex:idx_unstale_purge_key"`
	RawKey   []byte
	Round    int64
	Failures int `gorm:"index:idx_unstale_purge_next"`
}

// PurgeBacklog counts the keys whose URLs one purge entry has yet to call.
type PurgeBacklog struct {
	Entry    string `json:"entry" doc:"Its path in the config"`
	Owed     int    `json:"owed"`
	Failures int    `json:"failures" doc:"Calls for those keys that have failed"`
}
