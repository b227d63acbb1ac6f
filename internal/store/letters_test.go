package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func addLetters(t *testing.T, s *Store, keys ...string) {
	t.Helper()
	letters := convertAll(keys, func(key string) models.DeadLetter {
		return models.DeadLetter{Key: key, Cause: "too large", WorkflowID: "apply", Change: models.Origin{Transactions: 3}}
	})
	require.NoError(t, s.AddLetters(t.Context(), "user", letters))
}

func newestLetter(t *testing.T, s *Store, f LetterFilter) models.DeadLetter {
	t.Helper()
	letters, err := s.Letters(t.Context(), f, 1)
	require.NoError(t, err)
	require.Len(t, letters, 1)
	return letters[0]
}

func TestALetterReopensUnlessItWasIgnored(t *testing.T) {
	ctx := t.Context()
	s := openNew(t)
	const binary, ignored = "user:\xff", "user:2"
	addLetters(t, s, binary, ignored)
	require.NoError(t, s.ResolveLetters(ctx, "user", []string{binary}))
	require.NotNil(t, newestLetter(t, s, LetterFilter{Status: models.Resolved}).ClosedAt)
	n, err := s.IgnoreLetters(ctx, LetterFilter{Model: "user"})
	require.NoError(t, err)
	require.EqualValues(t, 1, n)
	require.Empty(t, s.Snapshot().DeadLetters)

	addLetters(t, s, binary, ignored)
	got := newestLetter(t, s, LetterFilter{Key: binary})
	require.Equal(t, models.DeadLetter{
		ID: 1, Model: "user", Key: binary, Change: models.Origin{Transactions: 3}, Cause: "too large", Attempts: 2,
		Status: models.Open, WorkflowID: "apply", FirstAt: got.FirstAt, LastAt: got.LastAt,
	}, got)
	require.Equal(t, models.Ignored, newestLetter(t, s, LetterFilter{Key: ignored}).Status)

	require.NoError(t, s.Prune(ctx, time.Now().AddDate(0, 0, 8)))
	require.Equal(t, binary, newestLetter(t, s, LetterFilter{}).Key)
}

func TestLettersPastTheLimitShareOneThatClosesWithTheRest(t *testing.T) {
	s := openNew(t)
	var keys []string
	for i := range MaxOpenLetters + 3 {
		keys = append(keys, fmt.Sprint("user:", i))
	}
	addLetters(t, s, keys[:MaxOpenLetters]...)
	addLetters(t, s, keys[MaxOpenLetters:]...)
	shared := newestLetter(t, s, LetterFilter{})
	require.Empty(t, shared.Key)
	require.Equal(t, 3, shared.Attempts)

	require.NoError(t, s.ResolveLetters(t.Context(), "user", keys[1:]))
	require.Equal(t, 2, s.Snapshot().DeadLetters["user"])
	require.NoError(t, s.ResolveLetters(t.Context(), "user", keys[:1]))
	require.Empty(t, s.Snapshot().DeadLetters)
}
