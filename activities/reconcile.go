package activities

import (
	"context"
	"slices"

	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// reconcile reports how a page of one model's keys differs from MySQL, and repairs it. An
// application's key that has no row is not drift, but is deleted: its row may have gone unseen.
func (a *Activities) reconcile(ctx context.Context, page models.PageWork, progress *models.Progress) error {
	m, err := a.modelOf(models.Task{Model: page.Batch.Work[0].Model})
	if err != nil {
		return err
	}
	k, find := a.Catalog.Named(m.Name), a.findWrong
	if page.Phase == mysqlPhase {
		find = a.findMissing
	}
	findings, err := find(ctx, k, page)
	if err != nil {
		return err
	}
	for _, f := range findings {
		a.report(k, f, progress)
	}
	if !page.DryRun {
		progress.Outcome, err = a.Repair(ctx, k, slices.DeleteFunc(findings, func(f refresh.Finding) bool { return f.Verdict == models.Unverified }))
	}
	return err
}

func (a *Activities) findWrong(ctx context.Context, k *catalog.Model, page models.PageWork) (findings []refresh.Finding, err error) {
	fine := func(f refresh.Finding) bool { return !f.Verdict.Wrong() && !f.Verdict.Inconclusive() }
	err = paced(ctx, page, func(work models.Work) error {
		found, err := a.Examine(ctx, k, work.Targets.Keys(), false)
		findings = append(findings, slices.DeleteFunc(found, fine)...)
		return err
	})
	if err == nil {
		findings, err = a.Confirm(ctx, k, findings, false)
	}
	return slices.DeleteFunc(findings, fine), err
}

// findMissing finds the keys that rows name, and that are still absent once the changes in flight
// have landed.
func (a *Activities) findMissing(ctx context.Context, k *catalog.Model, page models.PageWork) (findings []refresh.Finding, err error) {
	var keys []string
	err = paced(ctx, page, func(work models.Work) error {
		absent, err := a.Cache.Absent(ctx, work.Targets.Keys())
		keys = append(keys, absent...)
		return err
	})
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	if err := a.Settler.Settle(ctx, k.Name); err != nil {
		return nil, err
	}
	if keys, err = a.Cache.Absent(ctx, keys); err == nil && k.IsCollection() { // an empty collection is absent
		findings, err = a.Examine(ctx, k, keys, true)
		return slices.DeleteFunc(findings, func(f refresh.Finding) bool { return f.Verdict != models.Absent || f.Truth == "" }), err
	}
	for _, key := range keys {
		findings = append(findings, refresh.Finding{Finding: models.Finding{Key: key, Verdict: models.Absent}})
	}
	return findings, err
}

func (a *Activities) report(k *catalog.Model, f refresh.Finding, progress *models.Progress) {
	progress.Report(f.Finding)
	if !f.Verdict.Inconclusive() {
		a.Metrics.Drift.WithLabelValues(k.Name, string(f.Verdict)).Inc()
	}
}
