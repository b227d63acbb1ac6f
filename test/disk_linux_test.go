package test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAFullDiskStopsTheCheckpointAndNotTheCache(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel)
	// With a limit of zero on the size of its files, every write that the process makes fails.
	limit := func(bytes uint64) {
		require.NoError(t, unix.Prlimit(w.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	w.Sync()
	limit(0)
	w.commit("INSERT INTO t VALUES (1, 1), (2, 2)")
	w.requireFresh()
	w.awaitUnready()
	w.awaitProblem("saving the checkpoint")

	// A sweep cannot be recorded, so it is not reported done, and it is not forgotten.
	w.exec("TRUNCATE t")
	w.awaitBlocked("using the state")
	limit(unix.RLIM_INFINITY)
	w.Sync()
	require.Empty(t, w.present("t:1", "t:2"))
	w.eventually(func() error { return w.Try("GET /readyz", "", nil) })
}
