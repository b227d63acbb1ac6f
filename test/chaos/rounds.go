package main

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

// A dealer draws rounds of faults. Each of a target's kinds comes once before any comes again.
type dealer struct {
	random *rand.Rand
	kinds  []fault
	due    map[target][]fault
}

// deal returns a fault each for three targets in four, on average, and never none.
func (d *dealer) deal() (round []fault) {
	for len(round) == 0 {
		for _, on := range []target{onUnstale, onMySQL, onRedis, onTemporal} {
			due := d.due[on]
			if len(due) == 0 {
				due = slices.DeleteFunc(slices.Clone(d.kinds), func(f fault) bool { return f.target != on })
				d.random.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
			}
			if len(due) > 0 && d.random.IntN(4) > 0 {
				round, d.due[on] = append(round, due[0]), due[1:]
			}
		}
	}
	return round
}

// play starts each fault within a second, and returns when all have ended.
func (d *dealer) play(round []fault) {
	var strikes sync.WaitGroup
	for _, f := range round {
		delay, length := d.between(0, time.Second), d.between(500*time.Millisecond, 3*time.Second)
		strikes.Go(func() {
			time.Sleep(delay)
			f.strike(length)
		})
	}
	strikes.Wait()
	for _, f := range round {
		if f.finish != nil {
			f.finish()
		}
	}
}

func (d *dealer) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.random.Int64N(int64(most-least)))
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
