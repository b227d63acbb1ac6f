package activities

import (
	"context"
	"slices"
	"sync"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// A finding is a verdict, with what it rests on.
type finding struct {
	models.Finding
	// evidence is the same at a second look only if no change has reached the key in between.
	evidence      []string
	cached, truth string
	note          string // why it could not be loaded
}

// examineAll compares keys with MySQL. One whose value cannot be loaded is Unverified.
func (a *Activities) examineAll(ctx context.Context, k *keeper, keys []string, full bool) (all []finding, err error) {
	var mu sync.Mutex
	keep := func(findings ...finding) {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < len(findings) && !full; i++ {
			findings[i].cached, findings[i].truth = "", "" // a page of values could be gigabytes
		}
		all = append(all, findings...)
	}
	err = k.inStrides(ctx, len(keys), func(from, to int) error {
		return mysql.Bisect(a.MySQL, keys[from:to], func(part []string) error {
			findings, err := k.examine(ctx, part, full)
			if err == nil {
				keep(findings...)
			}
			return err
		}, func(part []string, cause error) error {
			findings, err := a.unverified(ctx, part)
			for _, f := range findings {
				f.note = cause.Error()
				keep(f)
			}
			return err
		})
	})
	return all, err
}

// verify compares keys with MySQL, and confirms each that seems wrong.
func (a *Activities) verify(ctx context.Context, k *keeper, keys []string, full bool) ([]finding, error) {
	findings, err := a.examineAll(ctx, k, keys, full)
	if err != nil {
		return nil, err
	}
	return a.confirm(ctx, k, findings, full)
}

// confirm looks again at each key that seemed wrong, once the changes in flight have landed. It
// leaves out those that such a change has overtaken.
func (a *Activities) confirm(ctx context.Context, k *keeper, findings []finding, full bool) ([]finding, error) {
	first := map[string][]string{}
	var suspects []string
	findings = slices.DeleteFunc(findings, func(f finding) bool {
		if f.Verdict.Wrong() {
			first[f.Key], suspects = slices.Sorted(slices.Values(f.evidence)), append(suspects, f.Key)
		}
		return f.Verdict.Wrong()
	})
	if len(suspects) == 0 {
		return findings, nil
	}
	if err := a.Settle(ctx, k.Name); err != nil {
		return nil, err
	}
	again, err := a.examineAll(ctx, k, suspects, full)
	for _, f := range again {
		lasting := func(e string) bool { _, found := slices.BinarySearch(first[f.Key], e); return found }
		if !f.Verdict.Wrong() || slices.ContainsFunc(f.evidence, lasting) {
			findings = append(findings, f)
		}
	}
	return findings, err
}

// repair refreshes the keys that have a right value to hold, and deletes the others.
func (a *Activities) repair(ctx context.Context, k *keeper, findings []finding) (models.Outcome, error) {
	var refill, drop []string
	for _, f := range findings {
		if k.Fills() && (f.Verdict == models.Stale || f.Verdict == models.Loading || f.Verdict == models.Absent) {
			refill = append(refill, f.Key)
		} else {
			drop = append(drop, f.Key)
		}
	}
	if err := a.drop(ctx, k, drop); err != nil {
		return models.Outcome{}, err
	}
	outcome, err := a.apply(ctx, sparingly(batchOf(k.Model, refill)), false)
	outcome.Deleted += len(drop)
	return outcome, err
}

func batchOf(m *catalog.Model, keys []string) models.Batch {
	if len(keys) == 0 {
		return models.Batch{}
	}
	models.SortKeys(keys)
	work := models.Work{Scope: models.Scope{Model: m.Name}, Fingerprint: m.Fingerprint(), Targets: models.TargetsOf(slices.Compact(keys))}
	return models.Batch{Work: []models.Work{work}}
}
