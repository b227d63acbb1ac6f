package starter

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
)

// inDoubt says, for each model whose sweep has left keys in doubt, why it is not fresh. Those keys
// may be of any age. They are not in the ledger, because no change is on its way to them.
//
// Read the ledger first: a sweep records its keys in doubt before it leaves the ledger.
func (d *Deps) inDoubt() map[string]string {
	reasons := map[string]string{}
	for model, count := range d.Store.Snapshot().Doubts {
		reasons[model] = fmt.Sprintf("%s in doubt, which unstale doubts %s lists", english.Plural(count, "key", ""), model)
	}
	return reasons
}

// doubtBlockers lists the reasons of inDoubt for one model or, given none, for all.
func (d *Deps) doubtBlockers(model string) []string {
	reasons := d.inDoubt()
	maps.DeleteFunc(reasons, func(name, _ string) bool { return model != "" && name != model })
	return slices.Sorted(maps.Values(reasons))
}
