//go:build extras

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

// An application is a module of its own that imports one of ours, and the library that goes with it.
type application struct {
	folder                        string // of our module
	goVersion, library, libraryAt string // the oldest that the docs promise
	main                          string
	compiles                      []string // other modules, besides ours and the library
	maxSummed                     int      // modules in go.sum, which include those that only tests need
}

func TestExtraImportingAModuleAddsLittleAndRaisesNothing(t *testing.T) {
	t.Parallel()
	for _, app := range []application{{
		folder: "client", goVersion: "1.24", library: "github.com/redis/go-redis/v9", libraryAt: "v9.3.0",
		main:      `client.New(redis.NewClient(&redis.Options{}), client.Options[int, string]{})`,
		compiles:  []string{"github.com/cespare/xxhash/v2", "github.com/dgryski/go-rendezvous", "github.com/maypok86/otter/v2", "github.com/sigurn/crc16", "golang.org/x/sys"},
		maxSummed: 13,
	}, {
		folder: "client/gormplugin", goVersion: "1.23", library: "gorm.io/gorm", libraryAt: "v1.25.5",
		main:      `(&gormplugin.Plugin{}).Initialize(&gorm.DB{})`,
		compiles:  []string{"github.com/jinzhu/inflection", "github.com/jinzhu/now"},
		maxSummed: 3,
	}} {
		t.Run(app.folder, app.check)
	}
}

func (app application) check(t *testing.T) {
	dir := t.TempDir()
	ours := "github.com/unstale/unstale/" + app.folder
	goCommand := func(args ...string) string {
		return strings.TrimSpace(runIn(t, dir, []string{"GOWORK=off"}, "go", args...))
	}
	source := fmt.Sprintf("package main\nimport (%q; %q)\nfunc main() { %s }", ours, app.library, app.main)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(source), 0o600))
	goCommand("mod", "init", "shop")
	goCommand("mod", "edit", "-go="+app.goVersion, "-require="+app.library+"@"+app.libraryAt,
		"-require="+ours+"@v0.0.0", "-replace="+ours+"="+filepath.Join(testenv.Root(), app.folder))
	goCommand("mod", "tidy")
	goCommand("run", ".")

	require.Equal(t, app.goVersion, goCommand("list", "-m", "-f", "{{.GoVersion}}"))
	require.Equal(t, app.libraryAt, goCommand("list", "-m", "-f", "{{.Version}}", app.library))
	compiled := strings.Fields(goCommand("list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"))
	require.ElementsMatch(t, append(app.compiles, "shop", ours, app.library), distinct(compiled))

	sums, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	require.NoError(t, err)
	var summed []string
	for line := range strings.Lines(string(sums)) {
		summed = append(summed, strings.Fields(line)[0])
	}
	summed = distinct(summed)
	require.LessOrEqual(t, len(summed), app.maxSummed, summed)
	t.Logf("go.sum has %d modules: %s", len(summed), summed)
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
