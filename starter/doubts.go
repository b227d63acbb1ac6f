package starter

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/unstale/unstale/internal/store"
)

// inDoubt says, for each model whose sweep has left keys in doubt, why it is not fresh. Those keys
// may be of any age. They are no pending work, because no change is on its way to them.
//
// Take the snapshot after reading the pending work: a sweep records these keys before it is done.
func inDoubt(snapshot *store.Snapshot) map[string]string {
	reasons := map[string]string{}
	for model, count := range snapshot.Doubts {
		reasons[model] = fmt.Sprintf("%s in doubt, which unstale doubts %s lists", english.Plural(count, "key", ""), model)
	}
	return reasons
}

// doubtBlockers lists the reasons of inDoubt for one model or, given none, for all.
func doubtBlockers(snapshot *store.Snapshot, model string) []string {
	reasons := inDoubt(snapshot)
	maps.DeleteFunc(reasons, func(name, _ string) bool { return model != "" && name != model })
	return slices.Sorted(maps.Values(reasons))
}
