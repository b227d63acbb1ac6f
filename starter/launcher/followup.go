package launcher

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/unstale/unstale/models"
)

// SecondDelete starts the workflow that deletes a batch's keys once more and, with await, waits for
// its end. in needs only its delay and its replicas.
func (l *Launcher) SecondDelete(ctx context.Context, batch models.Batch, in models.SecondDelete, await bool) (err error) {
	in.Models = batch.Models()
	in.Batch, err = json.Marshal(batch)
	if err != nil {
		return err
	}
	run, err := start(ctx, l, l.options("second-delete", batch), models.SecondDeleteWorkflow, batch, in)
	if err != nil || !await {
		return err
	}
	return run.Get(ctx, nil)
}

// PurgeURLs runs a purge entry's one workflow to its end.
func (l *Launcher) PurgeURLs(ctx context.Context, entry models.PurgeEntry) error {
	options := l.named(fmt.Sprintf("purge-urls-%s-%d", entry.Model, entry.Index), "")
	subject := models.Batch{Work: []models.Work{{Scope: models.Scope{Model: entry.Model}}}}
	run, err := start(ctx, l, options, models.PurgeURLsWorkflow, subject, entry)
	if err != nil {
		return err
	}
	return run.Get(ctx, nil)
}
