package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestOnlyAProgramThatMatchesItsSumIsSaved(t *testing.T) {
	sum := fmt.Appendf(nil, "%x\n", sha256.Sum256([]byte("program")))
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"good": {Data: []byte("program")}, "good.sha256": {Data: sum},
		"bad": {Data: []byte("tampered")}, "bad.sha256": {Data: sum},
		"unsummed": {Data: []byte("program")},
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "tool")

	require.ErrorContains(t, download(server.URL+"/bad", file), "not the one published")
	require.ErrorContains(t, download(server.URL+"/unsummed", file), "404")
	require.NoFileExists(t, file)

	require.NoError(t, download(server.URL+"/good", file))
	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, "program", string(saved))
}
