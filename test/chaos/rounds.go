package main

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

// A scheduler draws rounds of faults. Each of a target's kinds comes once before any comes again.
type scheduler struct {
	random *rand.Rand
	kinds  []fault
	// first are faults that each get a round to themselves, before any is drawn.
	first []fault
	due   map[target][]fault
}

func newScheduler(random *rand.Rand, kinds []fault, first *regexp.Regexp) *scheduler {
	return &scheduler{random: random, kinds: kinds, first: matching(kinds, first), due: map[target][]fault{}}
}

func matching(faults []fault, pattern *regexp.Regexp) []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !pattern.MatchString(f.name()) })
}

// next returns a round. One that is drawn has a fault each for three targets in four, on average,
// and is never empty.
func (s *scheduler) next() (round []fault) {
	if len(s.first) > 0 {
		round = s.first[:1]
		s.first = s.first[1:]
	}
	for len(round) == 0 {
		for _, on := range []target{onUnstale, onMySQL, onRedis, onTemporal} {
			due := s.due[on]
			if len(due) == 0 {
				due = slices.DeleteFunc(slices.Clone(s.kinds), func(f fault) bool { return f.target != on })
				s.random.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
			}
			if len(due) > 0 && s.random.IntN(4) > 0 {
				round = append(round, due[0])
				s.due[on] = due[1:]
			}
		}
	}
	return round
}

// inject starts each fault within a second, and returns when all have ended.
func (s *scheduler) inject(round []fault) {
	var running sync.WaitGroup
	for _, f := range round {
		delay := s.between(0, time.Second)
		length := s.between(500*time.Millisecond, 3*time.Second)
		running.Go(func() {
			time.Sleep(delay)
			f.inject(length)
		})
	}
	running.Wait()
	for _, f := range round {
		if f.finish != nil {
			f.finish()
		}
	}
}

func (s *scheduler) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

// recoveries are, by kind of fault, the times from the end of its round until a sync answered.
type recoveries map[string][]time.Duration

func (r recoveries) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "fault\tcount\tmedian to sync\tworst")
	for _, name := range slices.Sorted(maps.Keys(r)) {
		times := slices.Sorted(slices.Values(r[name]))
		_, _ = fmt.Fprintf(table, "%s\t%d\t%.1fs\t%.1fs\n", name, len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
	}
	return table.Flush()
}

func (r recoveries) faults() (count int) {
	for _, times := range r {
		count += len(times)
	}
	return count
}
