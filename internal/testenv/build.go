package testenv

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Build builds unstale with these flags, and returns the executable.
func Build(t T, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "unstale")
	cmd := exec.Command("go", append(append([]string{"build", "-tags", "nomsgpack", "-o", binary}, flags...), "./cmd/unstale")...)
	if len(flags) == 0 { // as make builds it, from the packages that are compiled already
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	runIn(t, Root(), cmd)
	return binary
}

// BuildCommit builds unstale as it was at a commit of the repository, and returns the executable.
// That is kept in .servers, so each commit is built once.
func BuildCommit(t T, commit string) string {
	t.Helper()
	dir := filepath.Join(Root(), ".servers", "unstale-"+commit)
	Check(t, os.MkdirAll(dir, 0o755))
	lock := flock.New(filepath.Join(dir, "lock"))
	Check(t, lock.Lock())
	defer func() { _ = lock.Close() }()
	binary := filepath.Join(dir, "unstale")
	if _, err := os.Stat(binary); err == nil {
		return binary
	}

	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	if output, err := exec.Command("git", "-C", Root(), "archive", "--output", archive, commit).CombinedOutput(); err != nil {
		t.Fatalf("read commit %s, which needs a clone with its history (git fetch --unshallow): %v\n%s", commit, err, output)
	}
	runIn(t, source, exec.Command("tar", "-xf", archive))
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary+".new", "./cmd/unstale")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	runIn(t, source, build)
	Check(t, os.Rename(binary+".new", binary))
	return binary
}

func runIn(t T, dir string, cmd *exec.Cmd) {
	t.Helper()
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
