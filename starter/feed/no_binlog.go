package feed

import (
	"context"
	"time"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/health"
	"github.com/unstale/unstale/starter/pending"
	"github.com/unstale/unstale/starter/watermark"
)

// schemaInterval is how often workers read the schema again when no binlog tells of DDL.
const schemaInterval = 10 * time.Second

// NoBinlog stands in for Binlog where sources.binlog is off. It has the same methods, and no changes.
type NoBinlog struct{ Health *health.Health }

// Begin has nothing to do.
func (NoBinlog) Begin(context.Context) error { return nil }

// Run implements Feed.
func (n NoBinlog) Run(context.Context) { n.Health.Set(health.ReadingLog, nil) }

// Origin implements dispatch.Commits.
func (NoBinlog) Origin() models.Origin {
	return models.Origin{Schema: time.Now().Truncate(schemaInterval).UnixNano()}
}

// AwaitVisible implements dispatch.Commits.
func (NoBinlog) AwaitVisible(context.Context) error { return nil }

// Mark implements Feed.
func (NoBinlog) Mark(context.Context, time.Time) (watermark.Mark, error) {
	return watermark.Mark{}, nil
}

// Commit implements Feed.
func (NoBinlog) Commit(context.Context, pending.Seq) error { return nil }

// Flush has nothing to do.
func (NoBinlog) Flush() {}

// Report has nothing to add.
func (NoBinlog) Report(*models.Report) {}
