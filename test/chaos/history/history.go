// Package history is the record of a fault run, and its checker. It knows nothing of unstale: only
// what was committed, read and promised, and when.
package history

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"
)

// An Instant is a time since the run began, by one monotonic clock.
type Instant = time.Duration

// Never is the end of a write that got no answer. It may or may not have been committed.
const Never Instant = math.MaxInt64

// A Span is the time from a call to its answer.
type Span struct{ Began, Ended Instant }

// A Cell is a row's value. Zero says that there is no such row.
type Cell struct {
	Row int
	V   int64
}

// A Write gives rows their values, in order. The writes of one row never overlap. What MySQL has
// after a crash or a failover is a write too, so a lost commit is just a value that was replaced.
type Write struct {
	Span
	Cells []Cell
}

// A Read is what one reader saw of some rows through one model.
type Read struct {
	Span
	Reader, Model string
	Cells         []Cell
	// Parity says that the model shows only whether each value is odd.
	Parity bool
	// Unordered says that the answer may be followed by an older one: it came from the primary and
	// not from the cache, or from a key that is filled with a plain SET.
	Unordered bool
	// Bound is the reader's MaxStaleness, if it has one.
	Bound time.Duration
	// Final says that writes have stopped, and a sync has answered since.
	Final bool
}

// A Rollback is a server's loss of acknowledged writes. It spans the time from the old server's
// death until the new one serves.
type Rollback struct {
	Span
	// Kept is a time up to which nothing was lost.
	Kept Instant
}

// A ModelSync is a sync of one model.
type ModelSync struct {
	Span
	Model string
}

// History is a run, or a part of one. Its syncs are those that answered 200.
type History struct {
	Writes     []Write
	Reads      []Read
	Syncs      []Span
	ModelSyncs []ModelSync
	Rollbacks  []Rollback
}

// Recorder appends to a file. It is safe for concurrent use.
type Recorder struct {
	mu      sync.Mutex
	file    *os.File
	encoder *gob.Encoder
	start   time.Time
}

// Create starts a file, and its clock.
func Create(path string) (*Recorder, error) {
	file, err := os.Create(path)
	return &Recorder{file: file, encoder: gob.NewEncoder(file), start: time.Now()}, err
}

// Now reads the clock.
func (r *Recorder) Now() Instant { return time.Since(r.start) }

// Since is the span that ends now.
func (r *Recorder) Since(began Instant) Span { return Span{began, r.Now()} }

// Add appends a part.
func (r *Recorder) Add(part History) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.encoder.Encode(part)
}

// Close ends the file.
func (r *Recorder) Close() error { return r.file.Close() }

// Load reads a file.
func Load(path string) (all History, err error) {
	file, err := os.Open(path)
	if err != nil {
		return all, err
	}
	defer func() { _ = file.Close() }()
	for decoder := gob.NewDecoder(bufio.NewReader(file)); ; {
		var part History
		if err := decoder.Decode(&part); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, fmt.Errorf("read %s: %w", path, err)
		}
		all.Writes = append(all.Writes, part.Writes...)
		all.Reads = append(all.Reads, part.Reads...)
		all.Syncs = append(all.Syncs, part.Syncs...)
		all.ModelSyncs = append(all.ModelSyncs, part.ModelSyncs...)
		all.Rollbacks = append(all.Rollbacks, part.Rollbacks...)
	}
}
