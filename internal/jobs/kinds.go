package jobs

import (
	"context"
	"fmt"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// A kind is what one kind of job does.
type kind interface {
	// phases lists where the job finds its keys, in order. m is nil for a job that spans models.
	// A cursor counts phases, so a change here must suit the jobs that are under way.
	phases(task models.Task, m *catalog.Model) []phase
	// handle does the job's work on a page of keys.
	handle(ctx context.Context, h *handler) error
}

// A preparer is a kind that has work to do before its first page.
type preparer interface {
	prepare(ctx context.Context, p *pager) error
}

// kinds has a line for each kind of job in models.JobWorkflows.
var kinds = map[models.JobKind]kind{
	models.ReplayJob:    replay{},
	models.BackfillJob:  backfill{},
	models.ReconcileJob: reconcile{},
	models.SweepJob:     sweep{},
	models.RecomputeJob: recompute{},
	models.RepairJob:    repair{},
	models.PurgeJob:     purge{},
	models.RetryJob:     retry{},
}

func kindOf(name models.JobKind) (kind, error) {
	if k, known := kinds[name]; known {
		return k, nil
	}
	return nil, mysql.Fault(fmt.Sprintf("%.100q is not a kind of job", name))
}
