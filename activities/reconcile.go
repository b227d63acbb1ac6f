package activities

import (
	"context"
	"slices"

	"github.com/unstale/unstale/models"
)

// reconcile reports how a page of one model's keys differs from MySQL, and repairs it. An
// application's key that has no row is not drift, but is deleted: its row may have gone unseen.
func (a *Activities) reconcile(ctx context.Context, page models.PageWork, progress *models.Progress) error {
	m, err := a.modelOf(models.Task{Model: page.Batch.Work[0].Model})
	if err != nil {
		return err
	}
	k, find := a.keepers[m.Name], a.findWrong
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
		progress.Outcome, err = a.repair(ctx, k, slices.DeleteFunc(findings, func(f finding) bool { return f.Verdict == models.Unverified }))
	}
	return err
}

func (a *Activities) findWrong(ctx context.Context, k *keeper, page models.PageWork) (findings []finding, err error) {
	fine := func(f finding) bool { return !f.Verdict.Wrong() && !f.Verdict.Inconclusive() }
	err = paced(ctx, page, func(work models.Work) error {
		found, err := a.examineAll(ctx, k, work.Targets.Keys(), false)
		findings = append(findings, slices.DeleteFunc(found, fine)...)
		return err
	})
	if err == nil {
		findings, err = a.confirm(ctx, k, findings, false)
	}
	return slices.DeleteFunc(findings, fine), err
}

// findMissing finds the keys that rows name, and that are still absent once the changes in flight
// have landed.
func (a *Activities) findMissing(ctx context.Context, k *keeper, page models.PageWork) (findings []finding, err error) {
	var keys []string
	err = paced(ctx, page, func(work models.Work) error {
		absent, err := a.Cache.Absent(ctx, work.Targets.Keys())
		keys = append(keys, absent...)
		return err
	})
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	if err := a.Settle(ctx, k.Name); err != nil {
		return nil, err
	}
	if keys, err = a.Cache.Absent(ctx, keys); err == nil && k.MemberTemplate != nil { // an empty collection is absent
		findings, err = a.examineAll(ctx, k, keys, true)
		return slices.DeleteFunc(findings, func(f finding) bool { return f.Verdict != models.Absent || f.truth == "" }), err
	}
	for _, key := range keys {
		findings = append(findings, finding{Finding: models.Finding{Key: key, Verdict: models.Absent}})
	}
	return findings, err
}

func (a *Activities) report(k *keeper, f finding, progress *models.Progress) {
	progress.Report(f.Finding)
	if !f.Verdict.Inconclusive() {
		a.Metrics.Drift.WithLabelValues(k.Name, string(f.Verdict)).Inc()
	}
}
