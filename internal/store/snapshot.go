package store

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/unstale/unstale/models"
)

// Snapshot is what every instance keeps in memory of the state. It is never changed, only replaced.
type Snapshot struct {
	State        State
	Switches     models.Switches   // in force
	Fingerprints map[string]string // of the models that the reader runs
	Sweeps       []Sweep           // owed
	DeadLetters  map[string]int    // open, by model
	Parked       []Parked
	// Keyspaces are, by model, the one that the reader runs and those that are retired.
	Keyspaces map[string][]models.Keyspace
	// Doubts counts each model's keys in doubt, and Kept holds those that are the application's.
	Doubts map[string]int
	Kept   map[string]models.KeySet
	// Beaten is when this instance last saw State.Beat rise.
	Beaten time.Time
}

// Parked counts the keys of one model that a switch has held back.
type Parked struct {
	PausedBy uint64
	Model    string
	KeyCount int
}

// SnapshotInterval is how often Watch looks for other instances' changes.
const SnapshotInterval = 400 * time.Millisecond

// Snapshot returns the latest board.
func (s *Store) Snapshot() *Snapshot { return s.snapshot.Load() }

// Changed is closed when the board next changes, or this instance next queues keys.
func (s *Store) Changed() <-chan struct{} { return *s.changed.Load() }

func (s *Store) announce() {
	if last := s.changed.Swap(new(make(chan struct{}))); last != nil {
		close(*last)
	}
}

// Watch keeps the board current, and ends switches when they expire.
func (s *Store) Watch(ctx context.Context, log *slog.Logger) error {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(SnapshotInterval):
		}
		var err error
		if s.Shared {
			err = s.Reload(ctx)
		}
		for _, sw := range s.Snapshot().Switches {
			if sw.ExpiresAt != nil && sw.ExpiresAt.Before(now()) {
				_, ended := s.EndSwitch(ctx, sw.ID, "expired")
				err = errors.Join(err, ended)
			}
		}
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot read the state", "error", err)
		}
		failing = err != nil
	}
}

// Reload reads the state row and, if its revision has risen, the rest of the board.
func (s *Store) Reload(ctx context.Context) error {
	s.reloadMu.Lock()
	defer s.reloadMu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var state State
	if err := s.with(ctx).Take(&state, 1).Error; err != nil {
		return wrap("read the state", err)
	}
	old, next := s.Snapshot(), Snapshot{}
	if old != nil && old.State.Revision == state.Revision {
		next = *old
	} else if err := s.fill(ctx, &next); err != nil {
		return wrap("read the state", err)
	}
	if next.State, next.Beaten = state, time.Now(); old != nil && old.State.Beat == state.Beat {
		next.Beaten = old.Beaten
	}
	if s.snapshot.Store(&next); old != nil && old.State.Revision != state.Revision {
		s.announce()
	}
	return nil
}

func (s *Store) fill(ctx context.Context, b *Snapshot) error {
	var shapes []ModelRecord
	var retired []retiredKeyspace
	var kept []keptKeys
	var letters, doubts modelCounts
	db := s.with(ctx)
	err := errors.Join(
		db.Where("ended_at IS NULL").Order("id").Find(&b.Switches).Error,
		db.Find(&shapes).Error,
		db.Find(&retired).Error,
		// A sweep records its doubts before it ends, so they are read after the sweeps.
		db.Where("owed > done").Order("name").Find(&b.Sweeps).Error,
		db.Model(&DoubtPage{}).Select("model, SUM(key_count) AS count").Group("model, job").Scan(&doubts).Error,
		db.Find(&kept).Error,
		db.Model(&models.DeadLetter{}).Select("model, COUNT(*) AS count").Where("status = ?", models.Open).Group("model").Scan(&letters).Error,
		db.Model(&Queued{}).Select("paused_by, model, SUM(key_count) AS key_count").Where("paused_by > 0").Group("paused_by, model").Scan(&b.Parked).Error,
	)
	b.DeadLetters, b.Doubts = letters.byModel(), doubts.byModel()
	b.Fingerprints, b.Keyspaces, b.Kept = map[string]string{}, map[string][]models.Keyspace{}, map[string]models.KeySet{}
	for _, shape := range shapes {
		b.Fingerprints[shape.Model] = shape.Fingerprint
		b.Keyspaces[shape.Model] = []models.Keyspace{shape.Keyspace}
	}
	for _, r := range retired {
		b.Keyspaces[r.Model] = append(b.Keyspaces[r.Model], r.Keyspace)
	}
	for _, sweep := range b.Sweeps { // format 1 recorded a retired keyspace only in its sweep
		if sweep.Retired != nil {
			b.Keyspaces[sweep.Model] = append(b.Keyspaces[sweep.Model], *sweep.Retired)
		}
	}
	for _, k := range kept {
		b.Kept[k.Model] = models.KeySetOf(k.Keys.Keys())
	}
	return err
}

type modelCounts []struct {
	Model string
	Count int
}

// byModel takes the highest of a model's counts: two sweeps list much the same keys in doubt.
func (counts modelCounts) byModel() map[string]int {
	byModel := map[string]int{}
	for _, c := range counts {
		byModel[c.Model] = max(byModel[c.Model], c.Count)
	}
	return byModel
}

// ParkedKeys counts the keys that fit the test.
func (b *Snapshot) ParkedKeys(fits func(Parked) bool) (n int) {
	for _, p := range b.Parked {
		if fits(p) {
			n += p.KeyCount
		}
	}
	return n
}

// Sweep returns the sweep of that name, if it is owed.
func (b *Snapshot) Sweep(name string) (Sweep, bool) {
	if i := slices.IndexFunc(b.Sweeps, func(s Sweep) bool { return s.Name == name }); i >= 0 {
		return b.Sweeps[i], true
	}
	return Sweep{}, false
}
