package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestNoKeyStaysStaleWithTheClient(t *testing.T) {
	p := plan{keys: 4, replicaDelay: time.Second, longestStall: time.Second}
	table := run(t, p)
	for r, row := range table {
		require.Zero(t, row[len(row)-1].stay, races[r].name)
	}
	for _, r := range []int{0, 2, 3} { // these do not depend on timing
		require.Equal(t, p.keys, table[r][0].stay, races[r].name)
	}
}
