package keys

import (
	"bytes"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A filter respells a value on its way into a key.
type filter struct {
	name  string
	apply func([]byte) []byte
	// undo gives a value that apply turns into its argument. It is nil if there is no telling.
	undo func([]byte) ([]byte, error)
	// kinds are those that the filter takes; none means all.
	kinds []Kind
	// shape is what the result looks like; nil means text.
	shape shape
}

func unchanged(v []byte) ([]byte, error) { return v, nil }

func unhex(v []byte) ([]byte, error) { return hex.AppendDecode(nil, v) }

var filters = []filter{
	{name: "lower", apply: bytes.ToLower, undo: unchanged, kinds: []Kind{Text}},
	{
		name: "hex", kinds: []Kind{Binary, Text}, undo: unhex, shape: shape{{hexDigits, true}},
		apply: func(v []byte) []byte { return hex.AppendEncode(nil, v) },
	},
	{
		name: "uuid", kinds: []Kind{Binary}, shape: uuidShape,
		apply: func(v []byte) []byte {
			if len(v) != 16 {
				return hex.AppendEncode(nil, v)
			}
			return fmt.Appendf(nil, "%x-%x-%x-%x-%x", v[:4], v[4:6], v[6:8], v[8:10], v[10:])
		},
		undo: func(v []byte) ([]byte, error) { return unhex(bytes.ReplaceAll(v, []byte("-"), nil)) },
	},
	{
		name: "date", kinds: []Kind{Date, DateTime, Timestamp}, undo: unchanged, shape: dateShape,
		apply: func(v []byte) []byte { return v[:min(len(v), len("2006-01-02"))] },
	},
	{
		name: "md5", shape: fixed(strings.Repeat("x", 2*md5.Size)),
		apply: func(v []byte) []byte { sum := md5.Sum(v); return hex.AppendEncode(nil, sum[:]) },
	},
	{name: "replace"},
}

// parseFilter reads a filter's name, or replace(old,new) with optional quotes around each.
func parseFilter(text string) (filter, error) {
	name, args, hasArgs := strings.Cut(strings.TrimSpace(text), "(")
	name = strings.ToLower(strings.TrimSpace(name))
	i := slices.IndexFunc(filters, func(f filter) bool { return f.name == name })
	if i < 0 {
		var names []string
		for _, f := range filters {
			names = append(names, f.name)
		}
		return filter{}, fmt.Errorf("unknown filter %.100q; the filters are %s", name, strings.Join(names, ", "))
	}
	f := filters[i]
	if name != "replace" {
		if hasArgs {
			return f, fmt.Errorf("the filter %s takes no arguments", name)
		}
		return f, nil
	}
	args, closed := strings.CutSuffix(args, ")")
	pair := splitUnquoted(args, ',')
	if !closed || len(pair) != 2 || unquote(pair[0]) == "" {
		return f, errors.New("write the filter as replace('old','new')")
	}
	from, to := []byte(unquote(pair[0])), []byte(unquote(pair[1]))
	f.apply = func(v []byte) []byte { return bytes.ReplaceAll(v, from, to) }
	return f, nil
}

// splitUnquoted splits s at each sep that is outside quotes.
func splitUnquoted(s string, sep byte) []string {
	var fields []string
	var quote byte
	start := 0
	for i := range len(s) {
		switch c := s[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case c == sep:
			fields = append(fields, s[start:i])
			start = i + 1
		}
	}
	return append(fields, s[start:])
}

func unquote(s string) string {
	s = strings.TrimSpace(s)
	if len(s) >= 2 && (s[0] == '\'' || s[0] == '"') && s[len(s)-1] == s[0] {
		return s[1 : len(s)-1]
	}
	return s
}
