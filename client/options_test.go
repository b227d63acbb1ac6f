package client_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client"
)

func TestBadOptionsComeAtOnce(t *testing.T) {
	t.Parallel()
	_, err := client.New(nil, client.Options[string, string]{MaxStaleness: time.Second, RefreshAfter: time.Hour, MaxLoads: -1})
	for _, problem := range []string{"set Tier to TTLOnly", "set Key, ID and Load", "MaxStaleness", "RefreshAfter", "negative"} {
		require.ErrorContains(t, err, problem)
	}
	_, err = client.ParseTemplate("{a}{b}")
	require.ErrorContains(t, err, "separator")
}
