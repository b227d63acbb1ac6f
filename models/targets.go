package models

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/s2"
)

// Target is a key to make right. With Members, only those of its collection are in doubt.
type Target struct {
	Key     string   `json:"key"`
	Members []string `json:"members,omitempty"`
}

// Targets is how keys travel in workflow inputs. A short list is plain JSON, to be read in the
// Temporal UI. A long one, or one with bytes that JSON cannot hold, is one compressed string: their count,
// and then each key, which gives only what differs from the one before.
type Targets []Target

const maxReadableTargets = 100

// TargetsOf returns a target for the whole value of each key.
func TargetsOf(keys []string) Targets {
	targets := make(Targets, len(keys))
	for i, key := range keys {
		targets[i].Key = key
	}
	return targets
}

// Keys lists the keys.
func (t Targets) Keys() []string {
	keys := make([]string, len(t))
	for i := range t {
		keys[i] = t[i].Key
	}
	return keys
}

// shared is the length of what the key has in common with the one before it.
func (t Target) shared(previous string) int {
	n := 0
	for n < min(len(previous), len(t.Key)) && previous[n] == t.Key[n] {
		n++
	}
	return n
}

// size is at most what the target takes when packed after a key.
func (t Target) size(previous string) int {
	size := len(t.Key) - t.shared(previous) + 8
	for _, member := range t.Members {
		size += len(member) + 4
	}
	return size
}

// MarshalJSON implements json.Marshaler.
func (t Targets) MarshalJSON() ([]byte, error) {
	invalid := func(s string) bool { return !utf8.ValidString(s) }
	unreadable := func(t Target) bool {
		return t.size("") > 1000 || invalid(t.Key) || slices.ContainsFunc(t.Members, invalid)
	}
	if len(t) <= maxReadableTargets && !slices.ContainsFunc(t, unreadable) {
		return json.Marshal([]Target(t))
	}
	packed := binary.AppendUvarint(make([]byte, 0, 5*len(t)), uint64(len(t)))
	previous := ""
	for _, target := range t {
		shared := target.shared(previous)
		packed = appendString(binary.AppendUvarint(packed, uint64(shared)), target.Key[shared:])
		packed = binary.AppendUvarint(packed, uint64(len(target.Members)))
		for _, member := range target.Members {
			packed = appendString(packed, member)
		}
		previous = target.Key
	}
	return json.Marshal(s2.Encode(nil, packed))
}

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Targets) UnmarshalJSON(text []byte) error {
	if text[0] != '"' {
		return json.Unmarshal(text, (*[]Target)(t))
	}
	var r unpacker
	if r.err = json.Unmarshal(text, &r.rest); r.err == nil {
		r.rest, r.err = s2.Decode(nil, r.rest)
	}
	*t = make(Targets, r.number(len(r.rest)))
	var arena strings.Builder // many keys share one allocation
	previous := ""
	for i := range *t {
		shared := previous[:r.number(len(previous))]
		rest := r.bytes()
		if size := len(shared) + len(rest); arena.Cap()-arena.Len() < size {
			arena.Reset()
			arena.Grow(max(size, 16<<10))
		}
		start := arena.Len()
		target := &(*t)[i]
		arena.WriteString(shared)
		arena.Write(rest)
		target.Key = arena.String()[start:]
		for range r.number(len(r.rest)) {
			target.Members = append(target.Members, string(r.bytes()))
		}
		previous = target.Key
	}
	return r.err
}

type unpacker struct {
	rest []byte
	err  error
}

func (r *unpacker) number(limit int) int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(limit) {
		r.rest = nil
		r.err = errors.New("the packed keys are damaged")
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

func (r *unpacker) bytes() []byte {
	_, size := binary.Uvarint(r.rest)
	n := r.number(len(r.rest) - max(size, 0))
	field := r.rest[:n]
	r.rest = r.rest[n:]
	return field
}
