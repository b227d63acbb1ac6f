// Package sqltext reads SQL text: what a model's query depends on, and what a statement in the
// binlog may have changed.
package sqltext

import (
	"iter"
	"strings"
)

type tokenKind int

const (
	other     tokenKind = iota // space, a comment, a string or punctuation
	word                       // a keyword, a number or a bare name
	quoted                     // a name in backquotes
	parameter                  // :name
)

// tokens cuts SQL into pieces that join back to it. What /*! */ encloses is code, as it is to MySQL.
func tokens(sql string) iter.Seq2[tokenKind, string] {
	return func(yield func(tokenKind, string) bool) {
		for rest := sql; rest != ""; {
			kind, size := next(rest)
			if !yield(kind, rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func next(s string) (tokenKind, int) {
	through := func(from int, end string) int {
		if i := strings.Index(s[from:], end); i >= 0 {
			return from + i + len(end)
		}
		return len(s)
	}
	switch c := s[0]; {
	case c == '`':
		return quoted, quoteSize(s)
	case c == '\'' || c == '"':
		return other, quoteSize(s)
	case c == '#', strings.HasPrefix(s, "--") && (len(s) == 2 || s[2] <= ' '):
		return other, through(1, "\n")
	case strings.HasPrefix(s, "/*!"):
		return other, len(s) - len(strings.TrimLeft(s[3:], "0123456789"))
	case strings.HasPrefix(s, "/*"):
		return other, through(2, "*/")
	case c == ':' && wordSize(s[1:]) > 0:
		return parameter, 1 + wordSize(s[1:])
	case wordSize(s) > 0:
		return word, wordSize(s)
	default:
		return other, 1
	}
}

func quoteSize(s string) int {
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && s[0] != '`', s[i] == s[0] && i+1 < len(s) && s[i+1] == s[0]:
			i++
		case s[i] == s[0]:
			return i + 1
		}
	}
	return len(s)
}

func wordSize(s string) int {
	for i := range len(s) {
		if c := s[i]; c < 0x80 && c != '_' && c != '$' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			return i
		}
	}
	return len(s)
}

// Words lists the keywords and names in sql, in lower case.
func Words(sql string) []string {
	var words []string
	for kind, text := range tokens(sql) {
		switch {
		case kind == word:
			words = append(words, strings.ToLower(text))
		case kind == quoted, text[0] == '"': // under ANSI_QUOTES, that is a name too
			mark := text[:1]
			words = append(words, strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(text[1:], mark), mark+mark, mark)))
		}
	}
	return words
}

// Positional replaces each :name with ?, drops semicolons at the end, and lists the names in order.
func Positional(sql string) (string, []string) {
	var out strings.Builder
	var names []string
	end := 0
	for kind, text := range tokens(sql) {
		if kind == parameter {
			names, text = append(names, text[1:]), "?"
		}
		out.WriteString(text)
		comment := text[0] == '#' || strings.HasPrefix(text, "--") || strings.HasPrefix(text, "/*")
		if !comment && text != ";" && text[0] > ' ' {
			end = out.Len()
		}
	}
	return out.String()[:end], names
}

// Quote quotes a name.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
