package history

import "sort"

// A timeline is the values that one row has had, oldest first.
type timeline []version

type version struct {
	v     int64
	began Instant
	// settled is when this version or a later one was first acknowledged.
	settled Instant
}

func timelines(writes []Write) map[int]timeline {
	rows := map[int]timeline{}
	for _, w := range writes {
		for _, cell := range w.Cells {
			rows[cell.Row] = append(rows[cell.Row], version{cell.V, w.Began, w.Ended})
		}
	}
	for _, t := range rows {
		for i := len(t) - 2; i >= 0; i-- {
			t[i].settled = min(t[i].settled, t[i+1].settled)
		}
	}
	return rows
}

// oldest is the first version that reflects all that was acknowledged before a time.
func (t timeline) oldest(at Instant) int {
	return max(sort.Search(len(t), func(i int) bool { return t[i].settled >= at })-1, 0)
}

// find returns the first version, from an index on, that a read can have seen as v.
func (t timeline) find(from int, r *Read, v int64) (index int, found bool) {
	for i := from; i < len(t) && t[i].began <= r.Ended; i++ {
		if t[i].v == v || r.Parity && t[i].v%2 == v {
			return i, true
		}
	}
	return 0, false
}
