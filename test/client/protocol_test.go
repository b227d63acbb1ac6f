package client_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/client/shared/cache"
)

// A machine runs the steps of writers, the service and readers on one key, in any order. The row
// is a number that each commit raises.
type machine struct {
	*fixture
	reader  cache.Reader
	keys    []string
	row     int
	pending []int // commits that the service has yet to handle
	floor   int   // the highest row that was published, or reported as handled
	steps   []func(*rapid.T)
}

// TestNoInterleavingLeavesAnOldValue has a fixed seed; -rapid.seed tries another.
func TestNoInterleavingLeavesAnOldValue(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.steps": "100", "rapid.checks": "300"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, flag.Set(name, value))
		}
	}
	eachFormat(t, func(t *testing.T, f *fixture) {
		rapid.Check(t, func(t *rapid.T) {
			m := &machine{fixture: f, keys: []string{f.Key("bob")}}
			m.reader = cache.Reader{Cache: f.service(), Own: f.Format != nil, Lease: time.Hour, RefreshAfter: time.Hour}
			_, err := m.reader.Delete(ctx, m.keys)
			require.NoError(t, err)
			for m.read(t); len(m.steps) > 0; { // most races need an old value
				m.step(t)
			}
			t.Repeat(map[string]func(*rapid.T){
				"": m.check, "commit": m.commit, "handle": m.handle, "read": m.read, "step": m.step, "step again": m.step, "mishap": m.mishap,
			})
			for m.steps = nil; len(m.pending) > 0; m.check(t) {
				for m.handle(t); len(m.steps) > 0; {
					m.step(t)
				}
			}
		})
	})
}

func (m *machine) commit(*rapid.T) {
	m.row++
	m.pending = append(m.pending, m.row)
}

func (m *machine) then(step func(*rapid.T)) { m.steps = append(m.steps, step) }

func (m *machine) takeStep(t *rapid.T) func(*rapid.T) {
	if len(m.steps) == 0 {
		return func(*rapid.T) {}
	}
	i := rapid.IntRange(0, len(m.steps)-1).Draw(t, "step")
	step := m.steps[i]
	m.steps = slices.Delete(m.steps, i, i+1)
	return step
}

func (m *machine) step(t *rapid.T) { m.takeStep(t)(t) }

// handle starts an attempt of the service. Several may run for one commit.
func (m *machine) handle(t *rapid.T) {
	if len(m.pending) == 0 {
		return
	}
	commit := rapid.SampledFrom(m.pending).Draw(t, "commit")
	done := func() {
		m.floor = max(m.floor, commit)
		m.pending = slices.DeleteFunc(m.pending, func(n int) bool { return n == commit })
	}
	if m.reader.Own || rapid.IntRange(0, 4).Draw(t, "deletes") == 4 {
		m.unlink(t, cache.SideKey(m.keys[0]))
		m.then(func(t *rapid.T) { m.unlink(t, m.keys[0]); done() })
		return
	}
	claims, err := m.reader.Claim(ctx, m.keys, rapid.Bool().Draw(t, "only cached"))
	require.NoError(t, err)
	if claims[0].Result == cache.Skipped {
		done()
		return
	}
	m.loadAndFill(claims[0], done)
}

func (m *machine) read(t *rapid.T) {
	before := m.server.Client.Get(ctx, m.holder()).Val()
	readings, err := m.reader.Acquire(ctx, m.keys)
	require.NoError(t, err)
	if claim := readings[0].Claim; claim.Result == cache.Claimed || claim.Result == cache.Due {
		require.NotContains(t, before, "?", "a reader voided a claim")
		if rapid.IntRange(0, 4).Draw(t, "fails") == 4 {
			m.then(func(t *rapid.T) { require.NoError(t, m.reader.Release(ctx, []cache.Claim{claim})) })
		} else {
			m.loadAndFill(claim, func() {})
		}
	}
}

func (m *machine) loadAndFill(claim cache.Claim, done func()) {
	m.then(func(*rapid.T) {
		loaded := m.row
		m.then(func(t *rapid.T) {
			results, err := m.reader.Fill(ctx, []cache.Fill{{Claim: claim, Data: fmt.Append(nil, loaded)}}, time.Hour)
			require.NoError(t, err)
			done()
			if results[0] == cache.Published {
				m.floor = max(m.floor, loaded)
			}
		})
	})
}

func (m *machine) mishap(t *rapid.T) {
	switch rapid.SampledFrom([]string{"age", "evict", "lapse", "crash"}).Draw(t, "mishap") {
	case "age":
		if e, ours := cache.ParseEntry(m.server.Client.Get(ctx, m.holder()).Val()); ours && !e.Loading {
			m.age()
		}
	case "evict":
		m.unlink(t, m.keys[0])
	case "lapse":
		m.unlink(t, m.holder())
	case "crash":
		m.takeStep(t)
	}
}

func (m *machine) unlink(t *rapid.T, key string) {
	require.NoError(t, m.server.Client.Unlink(ctx, key).Err())
}

// check holds both promises: nothing readable is older than a handled commit, or than an earlier value.
func (m *machine) check(t *rapid.T) {
	value := m.server.Client.Get(ctx, m.keys[0]).Val()
	if e, ours := cache.ParseEntry(value); ours {
		value = e.Data
	}
	if value != "" {
		cached, err := strconv.Atoi(value)
		require.NoError(t, err)
		require.GreaterOrEqual(t, cached, m.floor)
	}
}
