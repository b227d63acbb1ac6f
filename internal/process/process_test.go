package process_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/process"
)

func shell(t *testing.T, script string) *process.Child {
	child, err := process.Start(filepath.Join(t.TempDir(), "log"), "sh", "-c", script)
	require.NoError(t, err)
	t.Cleanup(child.Kill)
	return child
}

func TestAChildThatExitsEndsTheWaitWithItsLog(t *testing.T) {
	err := shell(t, "echo the port is taken >&2; exit 3").Await(t.Context(), func(context.Context) error { return errors.New("not ready") })
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "the port is taken")
}

func TestStopLetsAChildFinish(t *testing.T) {
	child := shell(t, `trap 'echo finished; exit' TERM; echo ready; while :; do sleep 0.01; done`)
	require.NoError(t, child.Await(t.Context(), func(context.Context) error {
		if !strings.Contains(child.Tail(), "ready") {
			return errors.New("not ready")
		}
		return nil
	}))
	child.Stop()
	require.Contains(t, child.Tail(), "finished")
}

func TestAMissingCommandFailsAtOnce(t *testing.T) {
	dir := t.TempDir()
	_, err := process.Start(filepath.Join(dir, "log"), filepath.Join(dir, "missing"))
	require.ErrorContains(t, err, "no such file")
}

func TestAPortInUseIsRefused(t *testing.T) {
	port, err := process.Port(0)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", process.Loopback(port))
	require.NoError(t, err)
	_, err = process.Port(port)
	require.ErrorContains(t, err, "in use")
	require.NoError(t, listener.Close())
}
