package cache_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/client/shared/cache"
)

func TestAnEntryParsesToItsParts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := []string{"57", `"a,\"data\":1"`, `{"data":{"version":1}}`}
		want := cache.Entry{Fence: "0123456789abcdef01234567", Version: rapid.SampledFrom([]string{"", texts[0], texts[1]}).Draw(t, "version"), Data: rapid.SampledFrom(append(texts, "null")).Draw(t, "data")}
		got, ok := cache.ParseEntry(string(cache.AppendEntry(nil, want.Fence, []byte(want.Version), []byte(want.Data))))
		require.True(t, ok)
		require.Equal(t, want, got)
	})
}
