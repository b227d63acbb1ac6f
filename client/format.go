package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/unstale/unstale/client/shared/cache"
)

// Format is how an application writes its own keys. Code that reads them with a plain GET goes on
// working, provided that it knows Missing.
type Format[V any] struct {
	Marshal   func(V) ([]byte, error)
	Unmarshal func([]byte) (V, error)
	// Missing is the value that stands for no row. unstale's reconciliation knows "null", "*", "{}" and "[]".
	Missing string
}

// JSON is the format of plain JSON values, with null for no row.
func JSON[V any]() *Format[V] {
	return &Format[V]{Marshal: marshalJSON[V], Unmarshal: unmarshalJSON[V], Missing: cache.Tombstone}
}

func marshalJSON[V any](value V) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // as the service writes it
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

func unmarshalJSON[V any](data []byte) (value V, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

var (
	errNoData  = errors.New("a load is under way")
	errForeign = errors.New("the value is in another format; an invalidate model's own keys need Options.Format, and entries must not have it")
)

// codec turns rows into the values in Redis, and back.
type codec[V any] struct {
	*Format[V]
	entries bool          // values are unstale's entries, not the application's own
	version func(V) int64 // or nil
}

func newCodec[V any](own *Format[V], version func(V) int64) codec[V] {
	if own == nil {
		return codec[V]{JSON[V](), true, version}
	}
	return codec[V]{Format: own}
}

// decode also reports whether the value is settled, and not an old one that is being replaced.
func (c codec[V]) decode(data string) (r row[V], settled bool, err error) {
	entry, isEntry := cache.ParseEntry(data)
	switch {
	case isEntry != c.entries:
		return r, false, errForeign
	case isEntry && entry.Data == "":
		return r, false, errNoData
	case isEntry:
		data = entry.Data
	}
	if data != c.Missing {
		if r.value, err = c.Unmarshal([]byte(data)); err != nil {
			return row[V]{}, false, err
		}
		r.found = true
	}
	return r, !entry.Loading, nil
}

func (c codec[V]) encode(claim cache.Claim, r row[V]) (f cache.Fill, err error) {
	if !r.found {
		return cache.Fill{Claim: claim, Data: []byte(c.Missing)}, nil
	}
	f.Claim = claim
	if c.version != nil {
		f.Version = strconv.AppendInt(nil, c.version(r.value), 10)
	}
	f.Data, err = c.Marshal(r.value)
	if err == nil && string(f.Data) == c.Missing {
		err = errors.New("the row is written just as a missing one is")
	}
	return f, err
}
