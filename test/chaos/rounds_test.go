package main

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRounds(t *testing.T) {
	kinds := []fault{{target: onMySQL, kind: "cut"}, {target: onMySQL, kind: "lock"}, {target: onRedis, kind: "cut"}, {target: onRedis, kind: "full"}}
	s := newScheduler(rand.New(rand.NewPCG(1, 0)), kinds, regexp.MustCompile("lock|full"))
	require.Equal(t, []string{"mysql-lock"}, names(s.next()))
	require.Equal(t, []string{"redis-full"}, names(s.next()))

	counts := map[string]int{}
	for range 100 {
		round := s.next()
		require.NotEmpty(t, round)
		require.False(t, len(round) == 2 && round[0].target == round[1].target, "two faults on one target")
		for _, name := range names(round) {
			counts[name]++
		}
		require.InDelta(t, counts["mysql-cut"], counts["mysql-lock"], 1)
		require.InDelta(t, counts["redis-cut"], counts["redis-full"], 1)
	}
	require.Len(t, counts, len(kinds))
}
