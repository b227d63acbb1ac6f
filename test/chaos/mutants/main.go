// Mutants shows that the fault run can fail. It takes one safeguard at a time out of the build, by
// an overlay, and fails unless the checker then finds a violation.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/unstale/unstale/internal/testenv"
)

// An edit replaces text that a file has exactly once.
type edit struct{ file, old, replacement string }

type mutant struct {
	without string
	edits   []edit
	// faults are those that call on the safeguard.
	faults string
}

var mutants = []mutant{
	{"the fence", []edit{
		{"client/shared/cache/lua/publish.lua", "if fenced and find(new, fenced, 1, true) == 1 then", "if true then"},
		{"client/shared/cache/lua/publish_own.lua", "if not holds(redis.call('GET', KEYS[2]), claim_head(ARGV[1])) then", "if false then"},
	}, "redis-evict|redis-flush"},
	{"the visibility wait", []edit{{"starter/dispatch/dispatch.go", "if batch.Logged {", "if false {"}}, "mysql-semisync"},
	{"the rollback repair", []edit{{"starter/redis_watch.go", "if w.known != nil && ", "if false && "}}, "redis-snapshot"},
	{"the test of ownership", []edit{{"internal/ownership/ownership.go", "return m.OwnsAll() || ", "return true || "}}, "redis-snapshot"},
}

// attempts is how many short runs a mutant gets: a race is not lost in each.
const attempts = 5

func main() {
	t := testenv.NewScript(func() int { return 1 })
	for _, m := range mutants {
		output := ""
		caught := false
		for seed := 1; seed <= attempts && !caught; seed++ {
			output, caught = m.run(t, seed)
		}
		if !caught {
			t.Fatalf("without %s the checker found no violation:\n%s", m.without, output)
		}
		fmt.Printf("caught without %s:\n", m.without)
		for line := range strings.Lines(output) {
			if strings.HasPrefix(line, "VIOLATED ") {
				fmt.Print("  ", line)
			}
		}
	}
	t.Exit(0)
}

// run deals the mutant's faults, and reports whether the checker found a violation.
func (m mutant) run(t testenv.T, seed int) (output string, caught bool) {
	run := exec.Command("go", "run", "./test/chaos", "-setup=sentinel", "-faults=5", "-commits=0", "-only="+m.faults, fmt.Sprint("-seed=", seed))
	// The run and the unstale that it builds both get the overlay: the client has the fence too.
	run.Dir = testenv.Root()
	run.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+m.overlay(t))
	text, err := run.CombinedOutput()
	return string(text), err != nil && strings.Contains(string(text), "\nVIOLATED ")
}

// overlay writes the edited files, and returns the path of the overlay that names them.
func (m mutant) overlay(t testenv.T) string {
	dir := t.TempDir()
	replace := map[string]string{}
	for _, e := range m.edits {
		original := filepath.Join(testenv.Root(), e.file)
		edited := filepath.Join(dir, filepath.Base(e.file))
		text, err := os.ReadFile(original)
		testenv.Check(t, err)
		if n := strings.Count(string(text), e.old); n != 1 {
			t.Fatalf("%s has %q %d times, not once; update the mutant without %s", e.file, e.old, n, m.without)
		}
		testenv.Check(t, os.WriteFile(edited, []byte(strings.Replace(string(text), e.old, e.replacement, 1)), 0o600))
		replace[original] = edited
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	testenv.Check(t, err)
	path := filepath.Join(dir, "overlay.json")
	testenv.Check(t, os.WriteFile(path, text, 0o600))
	return path
}
