package jobs

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

func TestTheListsOfKindsAgree(t *testing.T) {
	require.ElementsMatch(t, slices.Collect(maps.Keys(kinds)), slices.Collect(maps.Keys(models.JobWorkflows)))
}

// A stored cursor names its phase by number, so these lists must stay as they are.
func TestThePhasesOfEachKind(t *testing.T) {
	for _, c := range []struct {
		kind models.JobKind
		task models.Task
		spec catalog.Spec
		want string
	}{
		{models.SweepJob, models.Task{}, catalog.Spec{Strategy: catalog.Upsert}, "redis"},
		{models.SweepJob, models.Task{}, catalog.Spec{Strategy: catalog.Rebuild}, "redis"},
		{models.SweepJob, models.Task{}, catalog.Spec{Strategy: catalog.Set}, "claims,redis"},
		{models.SweepJob, models.Task{}, catalog.Spec{Strategy: catalog.Generation}, "claims,redis"},
		{models.SweepJob, models.Task{Late: true}, catalog.Spec{Strategy: catalog.Invalidate}, "replicas,claims,redis"},
		{models.PurgeJob, models.Task{}, catalog.Spec{Strategy: catalog.SortedSet}, "claims,redis"},
		{models.ReconcileJob, models.Task{}, catalog.Spec{Strategy: catalog.Upsert}, "redis,mysql"},
		{models.ReconcileJob, models.Task{SkipMissing: true}, catalog.Spec{Strategy: catalog.Upsert}, "redis"},
		{models.RecomputeJob, models.Task{}, catalog.Spec{Strategy: catalog.Upsert, Fill: "cached"}, "redis"},
		{models.BackfillJob, models.Task{}, catalog.Spec{}, "mysql"},
		{models.BackfillJob, models.Task{DryRun: true}, catalog.Spec{}, "keys"},
		{models.RepairJob, models.Task{}, catalog.Spec{}, "keys"},
		{models.RetryJob, models.Task{}, catalog.Spec{}, "dead letters"},
		{models.ReplayJob, models.Task{}, catalog.Spec{}, "binlog"},
	} {
		var names []string
		for _, phase := range kinds[c.kind].phases(c.task, &catalog.Model{Spec: c.spec}) {
			names = append(names, phase.name)
		}
		require.Equal(t, c.want, strings.Join(names, ","), "%s of %s", c.kind, c.spec.Strategy)
	}
}
