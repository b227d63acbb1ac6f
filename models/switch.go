package models

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Switch pauses, or overrides the TTL or rate limit of, the changes that it selects.
type Switch struct {
	ID uint64 `json:"id"`
	Selector
	Setting
	Reason    string     `json:"reason"`
	CreatedAt time.Time  `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at,omitempty"`
	EndedAt   *time.Time `json:"ended_at,omitempty" doc:"When it was removed, or expired"`
	EndReason string     `json:"end_reason,omitempty"`
}

// Selector picks the changes that fit all its fields. An empty one picks all.
type Selector struct {
	Model  string `json:"model,omitempty"`
	Table  string `json:"table,omitempty" maxLength:"200" doc:"The changed table; * is a wildcard"`
	Tenant string `json:"tenant,omitempty" maxLength:"1000" doc:"A value of the model's tenant_column"`
}

// Setting is what a switch does.
type Setting struct {
	Paused    bool     `json:"paused,omitempty"`
	TTL       Duration `json:"ttl,omitempty" example:"5m"`
	RateLimit int      `json:"rate_limit,omitempty" minimum:"0" doc:"Keys a second"`
}

// Selects reports whether the selector picks a change. The tenant is nil where it is not known.
func (s Selector) Selects(model string, table TableName, tenant []byte) bool {
	return (s.Model == "" || s.Model == model) &&
		(s.Tenant == "" || s.Tenant == string(tenant)) &&
		(s.Table == "" || ParseTableName(s.Table, "*").Matches(table))
}

func (s Selector) String() string {
	var fields []string
	for _, f := range [][2]string{{"model", s.Model}, {"table", s.Table}, {"tenant", s.Tenant}} {
		if f[1] != "" {
			fields = append(fields, fmt.Sprintf("%s %s", f[0], f[1]))
		}
	}
	return cmp.Or(strings.Join(fields, ", "), "everything")
}

// Override is what the switches in force say of one change.
type Override struct {
	TTL       Duration `json:"ttl,omitempty"`
	PausedBy  uint64   `json:"paused_by,omitempty"`
	LimitedBy uint64   `json:"limited_by,omitempty"`
}

// Switches are those in force, oldest first.
type Switches []Switch

// Policy is a Policy that drops nothing. Where two switches set the same thing, the newer wins.
func (s Switches) Policy(model string, table TableName, tenant []byte) (o Override, wanted bool) {
	for i := range s {
		sw := &s[i]
		if !sw.Selects(model, table, tenant) {
			continue
		}
		o.TTL = cmp.Or(sw.TTL, o.TTL)
		if sw.Paused {
			o.PausedBy = sw.ID
		}
		if sw.RateLimit > 0 {
			o.LimitedBy = sw.ID
		}
	}
	return o, true
}

// Find returns the switch with that id, if it is in force.
func (s Switches) Find(id uint64) (Switch, bool) {
	for _, sw := range s {
		if sw.ID == id {
			return sw, true
		}
	}
	return Switch{}, false
}
