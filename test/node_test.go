//go:build extras

package test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client"
	"github.com/unstale/unstale/internal/testenv"
)

func TestExtraNodeSpeaksTheProtocol(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(), "docs", "node"))))
	driver, err := os.ReadFile(filepath.Join("testdata", "node-driver.mjs"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "driver.mjs"), driver, 0o600))
	install := exec.Command("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = dir
	output, err := install.CombinedOutput()
	require.NoError(t, err, "%s", output)

	w := start(t, plainTable+"; INSERT INTO t VALUES (1, 1), (2, 2)", plainModel)
	node := exec.CommandContext(t.Context(), "node", filepath.Join(dir, "driver.mjs"), w.server.Address(), filepath.Join(testenv.Root(), "client", "shared", "cache", "lua"))
	node.Stderr = os.Stderr
	in, err := node.StdinPipe()
	require.NoError(t, err)
	out, err := node.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	lines := bufio.NewScanner(out)
	say := func(line, answer string) {
		t.Helper()
		_, err := fmt.Fprintln(in, line)
		require.NoError(t, err)
		require.True(t, lines.Scan())
		require.Equal(t, answer, lines.Text())
	}

	say("t:1", "load")
	say("no row", `"failed"`)
	require.Empty(t, w.present("t:1"))
	say("t:1", "load")
	say(row(1, 1), row(1, 1))
	say("t:1", row(1, 1))
	rows := w.reader(w.readerOptions("t", nil))
	w.requireRead(rows, 1, 1)
	require.Equal(t, client.Stats{Hits: 1}, rows.Stats())

	say("t:2", "load")
	w.commit("UPDATE t SET v = 3 WHERE id = 2")
	say(row(2, 2), row(2, 2))
	say("t:2", row(2, 3))

	say("t:9", "load")
	say(tombstone, tombstone)
	say("t:9", tombstone)
	require.NoError(t, in.Close())
	require.NoError(t, node.Wait())
}
