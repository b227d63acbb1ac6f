package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/unstale/unstale/internal/testenv"
)

// wrongBodies sends every call each wrong body, at the largest size that it takes, from several
// callers at once.
func (b *bench) wrongBodies() {
	const callers = 8
	b.populate(workload{schema: orders})
	u := b.unstale(strings.Replace(byID()[0].models, "{m:", "{t:", 1))
	u.Start()
	var mu sync.Mutex
	sent, longest := 0, 0
	for _, call := range u.Calls() {
		for _, body := range testenv.WrongBodies(testenv.BodyLimit(call)) {
			var all sync.WaitGroup
			for range callers {
				all.Go(func() {
					refusal, _ := errors.AsType[testenv.Refusal](u.Try(strings.NewReplacer("{id}", "1", "{model}", "t").Replace(call), body, nil))
					mu.Lock()
					defer mu.Unlock()
					sent++
					longest = max(longest, len(refusal.Body))
				})
			}
			all.Wait()
		}
	}
	u.Sync()
	fmt.Printf("\nbodies: %d wrong requests of the largest size, %d at a time: longest error %d bytes, peak %.0f MB\n", sent, callers, longest, b.peak(u.Child))
}
