package jobs

import (
	"context"
	"slices"

	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// reconcile reports how a model's keys differ from MySQL, and repairs them. An application's key that
// has no row is not drift, but is deleted: its row may have gone unseen.
type reconcile struct{}

func (reconcile) phases(task models.Task, m *catalog.Model) []phase {
	return cachedThenMissing(task, m)
}

func (r reconcile) handle(ctx context.Context, h *handler) error {
	m, err := h.modelOf(models.Task{Model: h.page.Batch.Work[0].Model})
	if err != nil {
		return err
	}
	find := r.findWrong
	if h.page.Phase == mysqlPhase.name {
		find = r.findMissing
	}
	findings, err := find(ctx, h, m)
	if err != nil {
		return err
	}
	for _, f := range findings {
		h.report(m, f)
	}
	if h.page.DryRun {
		return nil
	}
	outcome, err := h.Repair(ctx, m, slices.DeleteFunc(findings, func(f refresh.Finding) bool { return f.Verdict == models.Unverified }))
	h.progress.Outcome.Add(outcome)
	return err
}

func (reconcile) findWrong(ctx context.Context, h *handler, m *catalog.Model) (findings []refresh.Finding, err error) {
	fine := func(f refresh.Finding) bool { return !f.Verdict.Wrong() && !f.Verdict.Inconclusive() }
	err = h.atRate(ctx, func(work models.Work) error {
		found, err := h.Examine(ctx, m, work.Targets.Keys(), false)
		findings = append(findings, slices.DeleteFunc(found, fine)...)
		return err
	})
	if err == nil {
		findings, err = h.Confirm(ctx, m, findings, false)
	}
	return slices.DeleteFunc(findings, fine), err
}

// findMissing finds the keys that rows name, and that are still absent once the pending changes
// have been applied.
func (reconcile) findMissing(ctx context.Context, h *handler, m *catalog.Model) (findings []refresh.Finding, err error) {
	var keys []string
	err = h.atRate(ctx, func(work models.Work) error {
		absent, err := h.Cache.Absent(ctx, work.Targets.Keys())
		keys = append(keys, absent...)
		return err
	})
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	if err := h.Settler.Settle(ctx, m.Name); err != nil {
		return nil, err
	}
	keys, err = h.Cache.Absent(ctx, keys)
	if err == nil && m.IsCollection() { // an empty collection is absent
		findings, err = h.Examine(ctx, m, keys, true)
		return slices.DeleteFunc(findings, func(f refresh.Finding) bool { return f.Verdict != models.Absent || f.Truth == "" }), err
	}
	for _, key := range keys {
		findings = append(findings, refresh.Finding{Finding: models.Finding{Key: key, Verdict: models.Absent}})
	}
	return findings, err
}
