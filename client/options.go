package client

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Tier says how stale an answer may be.
type Tier string

// The tiers.
const (
	// TTLOnly needs no service: a value may be as old as TTL plus LocalTTL.
	TTLOnly Tier = "ttl-only"
	// Seconds follows the service: a value is as stale as the service is behind.
	Seconds Tier = "seconds"
	// Bounded reads the primary whenever the service cannot show that it is within MaxStaleness.
	Bounded Tier = "bounded"
	// Strict always reads the primary.
	Strict Tier = "strict"
)

// Loader returns the rows that exist for these ids, in any order. It must see all that was committed
// before it was called, so it cannot read in a transaction that is already open.
type Loader[K comparable, V any] func(ctx context.Context, ids []K) ([]V, error)

// Options describe one cached model. Tier, Key, ID and Load are required.
type Options[K comparable, V any] struct {
	Tier Tier
	// Key spells an id as the model's key template does; see Template. Two ids may share a key only
	// if Load finds the same row for both.
	Key func(K) string
	// ID returns the id of a row. A row answers only for its own key: MySQL finds 'bob' for
	// 'BOB', but no change to that row would ever dirty the key of 'BOB'.
	ID func(V) K
	// Load reads the primary.
	Load Loader[K, V]
	// Replica takes fills off the primary. By default there is none.
	Replica *Replica[K, V]
	// Format is that of the application's own keys, for an invalidate model. By default values are
	// unstale's entries, and V must have the JSON form of the model's data.
	Format *Format[V]
	// Version returns a row's version_column, for entries and GetAtLeast. By default there is none.
	Version func(V) int64

	// Model is the name in unstale's config, and MaxStaleness the bound. Only Bounded takes
	// MaxStaleness, and it needs both. Freshness moves twice a second, so allow a second or more.
	Model        string
	MaxStaleness time.Duration

	// TTL is a value's life, less up to 10% of jitter. The default is 30 minutes.
	TTL time.Duration
	// MissingTTL is TTL for a row that does not exist. The default is 5 minutes, or TTL if that is less.
	MissingTTL time.Duration
	// RefreshAfter is the age at which one caller reloads a value while the others are served the
	// old one. By default values just expire.
	RefreshAfter time.Duration
	// LoadTimeout bounds a load and its wait for a turn, and is the life of its claim. The default is
	// 5 seconds.
	LoadTimeout time.Duration
	// MaxLoads is how many calls of the loader run at once. The default is 32.
	MaxLoads int

	// LocalSize is how many values are also kept in process, where callers share them and must not
	// change them. Except in TTLOnly it needs Run. The default is none.
	LocalSize int
	// LocalTTL is a value's longest life in process. The default is a minute, or TTL if that is less.
	LocalTTL time.Duration

	// OnError hears of the faults that a read survives. By default they are only counted.
	OnError func(error)
}

func (o *Options[K, V]) complete() error {
	o.TTL = cmp.Or(o.TTL, 30*time.Minute)
	o.MissingTTL = cmp.Or(o.MissingTTL, min(o.TTL, 5*time.Minute))
	o.LocalTTL = cmp.Or(o.LocalTTL, min(o.TTL, time.Minute))
	o.LoadTimeout = cmp.Or(o.LoadTimeout, 5*time.Second)
	o.MaxLoads = cmp.Or(o.MaxLoads, 32)

	var problems []error
	need := func(met bool, problem string) {
		if !met {
			problems = append(problems, errors.New(problem))
		}
	}
	need(o.Tier == TTLOnly || o.Tier == Seconds || o.Tier == Bounded || o.Tier == Strict, "set Tier to TTLOnly, Seconds, Bounded or Strict")
	need(o.Key != nil && o.ID != nil && o.Load != nil, "set Key, ID and Load")
	need(o.Tier != Bounded || o.Model != "" && o.MaxStaleness > 0, "set Model and MaxStaleness, which Bounded needs")
	need(o.Tier == Bounded || o.MaxStaleness == 0, "set Tier to Bounded, or MaxStaleness bounds nothing")
	need(o.Replica == nil || o.Replica.Load != nil && o.Replica.CatchUp != nil, "set Replica.Load and Replica.CatchUp")
	need(o.Format == nil || o.Format.Marshal != nil && o.Format.Unmarshal != nil && o.Format.Missing != "", "set Format.Marshal, Format.Unmarshal and Format.Missing")
	need(min(o.TTL, o.MissingTTL, o.LocalTTL, o.LoadTimeout, o.RefreshAfter) >= 0 && min(o.MaxLoads, o.LocalSize) >= 0, "use no negative duration or size")
	need(o.RefreshAfter <= 0 || o.RefreshAfter < o.TTL, "set RefreshAfter below TTL")
	return errors.Join(problems...)
}
