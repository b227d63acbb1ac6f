package models

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/client/shared/keys"
)

func anyDirty(t *rapid.T) Dirty {
	text := rapid.OneOf(rapid.StringMatching(`k:[0-9]{1,3}`), rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 4), func(b []byte) string { return string(b) }))
	dirty := Dirty{}
	for range rapid.IntRange(0, 250).Draw(t, "hits") {
		dirty.Add(DirtyKey{Scope{Model: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "model")}, text.Draw(t, "key"), text.Draw(t, "member")})
	}
	return dirty
}

func TestKeysSurviveSplittingAndTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dirty := anyDirty(t)
		limit := rapid.IntRange(1, 300).Draw(t, "limit")
		got := Dirty{}
		for _, part := range dirty.Batch(Origin{}).Split(limit) {
			require.LessOrEqual(t, part.Len(), limit)
			text, err := json.Marshal(part)
			require.NoError(t, err)
			var read Batch
			require.NoError(t, json.Unmarshal(text, &read))
			got.Merge(read.Dirty())
		}
		require.Equal(t, dirty, got)
	})
}

func TestCuttingABatchLosesNoKeyAndLeavesItAsItWas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dirty := anyDirty(t)
		keys := rapid.IntRange(1, 300).Draw(t, "keys")
		batch := dirty.Batch(Origin{})
		first, rest := batch.Cut(keys)
		require.Equal(t, min(keys, dirty.Len()), first.Len())
		require.Equal(t, dirty.Len(), first.Len()+rest.Len())
		require.Equal(t, dirty, first.Merge(rest).Dirty())
		require.Equal(t, dirty, batch.Dirty())
	})
}

func TestBatchesMergeAsSetsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := anyDirty(t), anyDirty(t)
		merged := a.Batch(Origin{}).Merge(b.Batch(Origin{}))
		a.Merge(b)
		require.Equal(t, a, merged.Dirty())
		require.Equal(t, a.Len(), merged.Len())
	})
}

func TestEveryPartFitsAPayload(t *testing.T) {
	dirty := Dirty{}
	noise := make([]byte, 300*keys.MaxKeySize/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for i := range 300 {
		dirty.Add(DirtyKey{Key: fmt.Sprintf("%x", noise[i*keys.MaxKeySize/2:][:keys.MaxKeySize/2])})
	}
	for _, part := range dirty.Batch(Origin{}).Split(1000) {
		text, err := json.Marshal(part)
		require.NoError(t, err)
		require.Less(t, len(text), 2<<20)
	}
}

func TestDamagedPackedKeysAreAnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, _ := json.Marshal(s2.Encode(nil, append([]byte{1, 0, 200, 1}, rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "rest")...)))
		require.Error(t, json.Unmarshal(text, new(Targets)))
	})
}

func TestDurations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var read Duration
		d := Duration(rapid.Int64Range(0, int64(1000*time.Hour)).Draw(t, "d"))
		require.NoError(t, read.UnmarshalText([]byte(d.String())))
		require.Equal(t, d, read)
	})
	for text, want := range map[string]time.Duration{"1d": 24 * time.Hour, " 24H ": 24 * time.Hour, "90 seconds": 90 * time.Second, "1h 30min": 90 * time.Minute} {
		var read Duration
		require.NoError(t, read.UnmarshalText([]byte(text)))
		require.Equal(t, want, read.Std())
	}
	for _, text := range []string{"", "30", "-1s", "1,5h", "1 month", "999999w"} {
		require.Error(t, new(Duration).UnmarshalText([]byte(text)), text)
	}
}

func TestPositions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		file := rapid.IntRange(999_990, 1_000_010).Draw(t, "file")
		p := Position{File: fmt.Sprint("binlog.", file), Offset: rapid.Uint64Range(4, 1<<32-1).Draw(t, "offset")}
		read, err := ParsePosition(p.String())
		require.NoError(t, err)
		require.Equal(t, p, read)
		require.Negative(t, p.Compare(Position{File: fmt.Sprint("binlog.", file+1), Offset: 4}))
	})
}

func TestSortKeysAgreesWithComparing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prefix := rapid.SampledFrom([]string{"", "order:", strings.Repeat("x", 253)}).Draw(t, "prefix")
		keys := rapid.SliceOfN(rapid.Map(rapid.StringMatching(`[01é]{0,3}`), func(s string) string { return prefix + s }), 200, 400).Draw(t, "keys")
		want := slices.SortedFunc(slices.Values(keys), CompareKeys)
		SortKeys(keys)
		require.Equal(t, want, keys)
	})
}
