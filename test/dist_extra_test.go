//go:build extras

package test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

// requireItServes runs an executable outside the checkout, with Temporal's dev server.
func requireItServes(t *testing.T, executable string) {
	w := prepare(t, plainTable, plainModel, section("temporal", "{}"))
	w.Binary = executable
	w.Env = []string{"PATH=" + t.TempDir()}
	output, code := w.cli("serve")
	require.Equal(t, 1, code)
	require.Contains(t, output, "install the Temporal CLI")
	w.Env = nil
	w.Start()
	w.commit("INSERT INTO t VALUES (1, 1)")
	w.requireFresh()
	require.Regexp(t, `^unstale v\d`, runIn(t, w.Dir, nil, executable, "version"))
}

func built(t *testing.T, extension string) string {
	found, _ := filepath.Glob(filepath.Join(testenv.Root(), "dist", "*_"+runtime.GOOS+"_"+runtime.GOARCH+extension))
	require.Len(t, found, 1, "run make dist")
	return found[0]
}

func TestPackagedArchive(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runIn(t, dir, nil, "tar", "--strip-components=1", "-xzf", built(t, ".tar.gz"))
	requireItServes(t, filepath.Join(dir, "unstale"))
}

func TestPackagedByGoInstall(t *testing.T) {
	t.Parallel()
	clone, bin := t.TempDir(), t.TempDir()
	runIn(t, clone, nil, "git", "clone", "file://"+testenv.Root(), ".")
	runIn(t, clone, []string{"GOBIN=" + bin}, "go", "install", "-tags", "nomsgpack", "-buildvcs=true", "./cmd/unstale")
	require.NoError(t, os.RemoveAll(clone))
	requireItServes(t, filepath.Join(bin, "unstale"))
}
