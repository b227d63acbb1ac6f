package app

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/config"
)

// serversIn has no connections, which Prepare does not need.
func serversIn(t *testing.T, dir string) *Servers {
	s := &Servers{Config: &config.Config{DataDir: config.Path(dir), API: config.API{Listen: "127.0.0.1:0"}}}
	t.Cleanup(s.Close)
	return s
}

func prepare(t *testing.T, s *Servers, roles ...Role) *Service {
	return s.Prepare(t.Context(), roles, slog.New(slog.DiscardHandler))
}

func requireProblem(t *testing.T, s *Servers, path, text string) {
	t.Helper()
	require.Len(t, s.Problems, 1)
	require.Equal(t, path, s.Problems[0].Path)
	require.Contains(t, s.Problems[0].Message, text)
}

func requirePrivate(t *testing.T, file string) {
	t.Helper()
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Zero(t, info.Mode().Perm()&0o077, file)
}

func TestOneInstanceAtATimeHasTheDataDirAndItsToken(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	first := prepare(t, serversIn(t, dir), AllRoles...)
	require.Empty(t, first.Problems)
	require.True(t, first.ownsDir)
	require.NotEmpty(t, first.apiToken)
	for _, name := range []string{".", TokenFile, "state.db"} {
		requirePrivate(t, filepath.Join(dir, name))
	}

	second := prepare(t, serversIn(t, dir), AllRoles...)
	requireProblem(t, second.Servers, "data_dir", "another unstale is using "+dir)
	require.False(t, second.ownsDir)

	first.Close()
	third := prepare(t, serversIn(t, dir), AllRoles...)
	require.Empty(t, third.Problems)
	require.Equal(t, first.apiToken, third.apiToken)
}

func TestDatabasesThatOthersCouldReadAreHidden(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "temporal.db-wal")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.NoError(t, os.Chmod(file, 0o644))
	require.NoError(t, serversIn(t, dir).lockDataDir())
	requirePrivate(t, file)
}

func TestAConfiguredTokenIsNotWrittenAndABlankOneIsNotUsed(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, TokenFile)
	s := serversIn(t, dir)
	s.Config.API.Token = "configured"
	token, err := s.token()
	require.NoError(t, err)
	require.Equal(t, s.Config.API.Token, token)
	require.NoFileExists(t, file)

	s.Config.API.Token = " "
	require.NoError(t, os.WriteFile(file, []byte("\n"), 0o600))
	token, err = s.token()
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(token), 26)
	written, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, string(token)+"\n", string(written))
}

func TestRolesThatRunApartNeedASharedStateAndTemporal(t *testing.T) {
	withoutState := serversIn(t, t.TempDir())
	withoutState.options.HostPort = "127.0.0.1:7233"
	withoutTemporal := serversIn(t, t.TempDir())
	withoutTemporal.Config.State.URL.Scheme = "mysql"
	for _, s := range []*Servers{withoutState, withoutTemporal} {
		require.Nil(t, prepare(t, s, Worker, API).store)
		requireProblem(t, s, "state.url", "roles that run apart")
	}
}

func TestAPortInUseIsAProblem(t *testing.T) {
	first := prepare(t, serversIn(t, t.TempDir()), AllRoles...)
	s := serversIn(t, t.TempDir())
	s.Config.API.Listen = first.listener.Addr().String()
	prepare(t, s, AllRoles...)
	requireProblem(t, s, "api.listen", "choose another port")
}
