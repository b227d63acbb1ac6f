package catalog

import (
	"cmp"
	"slices"

	"github.com/unstale/unstale/models"
)

// TouchedBy reports whether a selector can pick any change of the model.
func (m *Model) TouchedBy(s models.Selector) bool {
	table := models.ParseTableName(cmp.Or(s.Table, "*"), "*")
	picked := func(t *Trigger) bool { return (s.Tenant == "" || t.Tenant != "") && table.Overlaps(t.Table) }
	return (s.Model == "" || s.Model == m.Name) && slices.ContainsFunc(m.Triggers, picked)
}

// PausedBy returns a switch that pauses some or all changes of the model.
func (m *Model) PausedBy(switches models.Switches) (models.Switch, bool) {
	for _, sw := range switches {
		if sw.Paused && m.TouchedBy(sw.Selector) {
			return sw, true
		}
	}
	return models.Switch{}, false
}

// WhollyPausedBy returns the id of the newest switch that pauses every change of the model, or zero.
// Only such a switch can pause a key whose table and tenant are no longer known.
func (m *Model) WhollyPausedBy(switches models.Switches) uint64 {
	for _, sw := range slices.Backward(switches) {
		missed := func(t *Trigger) bool { return !sw.Selects(m.Name, t.Table, nil) }
		if sw.Paused && !slices.ContainsFunc(m.Triggers, missed) {
			return sw.ID
		}
	}
	return 0
}
