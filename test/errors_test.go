package test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

func TestErrorsAreSmallAndEchoNoBody(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel)
	requireSmall := func(call, body string, err error) {
		t.Helper()
		refusal, refused := errors.AsType[testenv.Refusal](err)
		require.True(t, refused && refusal.Status < 500, "%.60s %.60s: %v", call, body, err)
		require.Less(t, len(refusal.Body), 5000, "%.60s %.60s", call, body)
		require.NotContains(t, refusal.Body, strings.Repeat(testenv.Filler, 150), "%.60s %.60s", call, body)
	}
	long := strings.Repeat(testenv.Filler, 20_000)
	for _, call := range w.Calls() {
		named := strings.NewReplacer("{id}", "1", "{model}", "t").Replace(call)
		if strings.Contains(call, "{") {
			requireSmall(call, "", w.Try(strings.NewReplacer("{id}", long, "{model}", long).Replace(call), "", nil))
		}
		if err := w.Try(named+"?key="+long+"&model="+long+"&limit="+long, "", nil); err != nil {
			requireSmall(call, "", err)
		}
		if !strings.HasPrefix(call, "POST") || strings.Contains(call, "{id}") { // these take no body
			continue
		}
		for _, body := range testenv.WrongBodies(testenv.BodyLimit(call) / 16) { // make bench sends the largest
			if err := w.Try(named, body, nil); err != nil || call != "POST /v1/changes" { // which takes a few as notices
				requireSmall(call, body, err)
			}
		}
	}
	require.Contains(t, w.refused(422, "POST /v1/sync", testenv.WrongBodies(1 << 20)[0], "Authorization", "Bearer read-"+testenv.Token), "more than 10000")
	require.Contains(t, w.refused(422, "POST /v1/sync", testenv.WrongBodies(1 << 20)[1]), "the first 10 of 1001 errors")
}
