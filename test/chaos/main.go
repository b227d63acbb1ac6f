// Chaos runs unstale on real servers under writers, readers and overlapping faults, records what
// each saw, and checks that history against the promises. It needs MySQL 8.4 or later.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/test/chaos/history"
)

func main() {
	var p plan
	flag.Uint64Var(&p.seed, "seed", 1, "draws the faults, commits and reads")
	flag.IntVar(&p.faults, "faults", 200, "the least number of faults")
	flag.Int64Var(&p.commits, "commits", 1_000_000, "the least number of commits")
	flag.IntVar(&p.rate, "rate", 1800, "the most commits a second")
	flag.DurationVar(&p.limit, "limit", time.Hour, "the time after which no round starts, even if there were too few")
	only := flag.String("only", "", "a regular expression for the faults to use")
	keep := flag.String("keep", "", "a folder in which to keep the history and unstale's log")
	recorded := flag.String("check", "", "a history to check, in place of a run")
	flag.Parse()

	t := testenv.NewScript(func() int { return 1 })
	pattern, err := regexp.Compile(*only)
	testenv.Check(t, err)
	if p.matchingFault = pattern.MatchString; p.rate < 1 {
		t.Fatalf("-rate must be at least 1")
	}
	if *recorded == "" {
		*recorded = record(t, p, cmp.Or(*keep, t.TempDir()))
	}
	check(t, *recorded)
	t.Exit(0)
}

// record makes a run, and returns the path of its history.
func record(t *testenv.Script, p plan, dir string) string {
	path := filepath.Join(dir, "history.gob")
	testenv.Check(t, os.MkdirAll(dir, 0o755))
	log, err := history.Create(path)
	testenv.Check(t, err)
	t.Scope(func() {
		r := startRig(t, log)
		t.Cleanup(func() {
			text, _ := os.ReadFile(filepath.Join(r.unstale.Dir, "log"))
			_ = os.WriteFile(filepath.Join(dir, "unstale.log"), text, 0o600)
		})
		times := r.run(p)
		testenv.Check(t, times.print(os.Stdout))
		fmt.Printf("seed %d: %d faults and %d commits in %.0fs; %d planted keys unchanged\n", p.seed, times.faults(), r.commits.Load(), log.Now().Seconds(), r.plantedKept)
	})
	testenv.Check(t, log.Close())
	return path
}

// check fails on a violation, and if the run showed nothing of a model.
func check(t *testenv.Script, path string) {
	h, err := history.Load(path)
	testenv.Check(t, err)
	verdict, total := history.Check(h), 0
	for _, v := range new(rig).views() {
		if total += verdict.Checked[v.model]; verdict.Checked[v.model] == 0 {
			t.Fatalf("no value of %s was read", v.model)
		}
	}
	fmt.Printf("%d syncs answered; %d values checked, %d of them during the repair of %d rollbacks; by model: %v\n",
		len(h.Syncs), total, verdict.Excused, len(h.Rollbacks), verdict.Checked)
	byRule := map[history.Rule][]history.Violation{}
	for _, v := range verdict.Violations {
		byRule[v.Rule] = append(byRule[v.Rule], v)
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		all := byRule[rule]
		fmt.Printf("VIOLATED %d times: %s\n", len(all), rule)
		for i := 0; i < len(all); i += 1 + len(all)/10 {
			fmt.Println("  ", all[i])
		}
	}
	if len(byRule) > 0 {
		t.Fatalf("%d violations", len(verdict.Violations))
	}
	fmt.Println("no violation")
}
