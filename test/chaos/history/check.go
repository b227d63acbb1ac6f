package history

import (
	"fmt"
	"slices"
)

// A Rule is a way to break a promise.
type Rule string

// The rules.
const (
	Invented  Rule = "a value that was never written"
	Stale     Rule = "stale at the end"
	EarlySync Rule = "a sync answered early"
	PastBound Rule = "a reader past its bound"
	Backwards Rule = "a reader went backwards"
)

// A Violation is a cell that a read must not have seen.
type Violation struct {
	Rule Rule
	Read *Read
	Cell Cell
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: at %.3fs %s saw %d in row %d of %s", v.Rule, v.Read.Began.Seconds(), v.Read.Reader, v.Cell.V, v.Cell.Row, v.Read.Model)
}

// A Verdict is what Check found, and how much it had to go on.
type Verdict struct {
	Violations []Violation
	// Checked counts cells by model, and Excused those of them that were read during a repair.
	Checked map[string]int
	Excused int
}

// Check tests every read against the promises. The one exemption is the repair of a rollback: from the
// server's death until a sync that was asked after it has answered, a read may go backwards or past
// its bound, and must reflect only the syncs that the surviving copy had.
func Check(h History) Verdict {
	type view struct {
		reader, model string
	}
	verdict := Verdict{Checked: map[string]int{}}
	rows := timelines(h.Writes)
	repairs := h.repairs()
	latest := map[view]map[int]int{} // by row, the least version that explains all that was seen
	for i := range h.Reads {
		r := &h.Reads[i]
		asOf, excused := repairs.rewind(r.Span)
		synced := h.syncedAt(asOf, r.Model)
		bound := Instant(0)
		verdict.Checked[r.Model] += len(r.Cells)
		if excused {
			verdict.Excused += len(r.Cells)
		} else if r.Bound > 0 {
			bound = r.Began - r.Bound
		}
		seen := latest[view{r.Reader, r.Model}]
		if seen == nil {
			seen = map[int]int{}
			latest[view{r.Reader, r.Model}] = seen
		}
		for _, cell := range r.Cells {
			t := rows[cell.Row]
			ordered := !excused && !r.Unordered
			from := t.oldest(max(synced, bound))
			if ordered {
				from = max(from, seen[cell.Row])
			}
			if index, found := t.find(from, r, cell.V); !found {
				verdict.Violations = append(verdict.Violations, Violation{t.blame(r, cell.V, synced, bound), r, cell})
			} else if ordered {
				seen[cell.Row] = index
			}
		}
	}
	return verdict
}

// blame names the weakest demand that a value fails.
func (t timeline) blame(r *Read, v int64, synced, bound Instant) Rule {
	reflects := func(at Instant) bool {
		_, found := t.find(t.oldest(at), r, v)
		return found
	}
	switch {
	case !reflects(0):
		return Invented
	case r.Final:
		return Stale
	case !reflects(synced):
		return EarlySync
	case !reflects(bound):
		return PastBound
	default:
		return Backwards
	}
}

// syncedAt is the time up to which the syncs that had answered at a time vouch for every commit,
// as one model shows it.
func (h History) syncedAt(at Instant, model string) (upTo Instant) {
	for _, s := range h.Syncs {
		if s.Ended <= at {
			upTo = max(upTo, s.Began)
		}
	}
	for _, s := range h.ModelSyncs {
		if s.Ended <= at && s.Model == model {
			upTo = max(upTo, s.Began)
		}
	}
	return upTo
}

// repairs are rollbacks, each lengthened to the answer of the first sync that was asked after it.
type repairs []Rollback

func (h History) repairs() repairs {
	all := slices.Clone(h.Rollbacks)
	for i, r := range h.Rollbacks {
		all[i].Ended = Never
		for _, s := range h.Syncs {
			if s.Began >= r.Ended {
				all[i].Ended = min(all[i].Ended, s.Ended)
			}
		}
	}
	return all
}

// rewind returns the time whose promises apply to a read. A surviving copy may itself have been
// made during a repair.
func (all repairs) rewind(read Span) (asOf Instant, excused bool) {
	asOf = read.Began
	for _, r := range all {
		if read.Ended > r.Began && read.Began < r.Ended {
			kept, _ := all.rewind(Span{r.Kept, r.Kept})
			asOf = min(asOf, kept)
			excused = true
		}
	}
	return asOf, excused
}
