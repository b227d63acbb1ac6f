package activities

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/purge"
	"github.com/unstale/unstale/models"
)

// PurgeURLs calls a page of an entry's pending URLs, and reports whether there may be more.
func (a *Activities) PurgeURLs(ctx context.Context, entry models.PurgeEntry) (more bool, err error) {
	defer heartbeat(ctx)()
	more, err = a.Purges.CallPage(ctx, entry)
	if errors.Is(err, purge.ErrNoEntry) {
		return false, temporal.NewNonRetryableApplicationError("this worker's config has no "+entry.String(), models.RefusedError, nil)
	}
	failure, temporary := errors.AsType[purge.Temporary](err)
	if !temporary {
		return more, err
	}
	if infoOf(ctx).Attempt%alertAttempts == 0 {
		a.Log.Error("purge calls keep failing, and will be retried", "entry", entry.String(), "error", failure)
	}
	return false, temporal.NewApplicationErrorWithOptions(fmt.Sprintf("%s: %v", entry, failure), "", temporal.ApplicationErrorOptions{NextRetryDelay: failure.RetryAfter})
}
