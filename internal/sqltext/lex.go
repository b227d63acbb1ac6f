// Package sqltext reads SQL text: what a model's query depends on, and what a statement in the
// binlog may have changed.
package sqltext

import (
	"iter"
	"slices"
	"strings"

	"github.com/unstale/unstale/models"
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
	case strings.HasPrefix(s, "/*!"), strings.HasPrefix(s, "/*M!"):
		_, version, _ := strings.Cut(s, "!")
		return other, len(s) - len(strings.TrimLeft(version, "0123456789"))
	case strings.HasPrefix(s, "/*"):
		return other, through(2, "*/")
	case c == ':' && wordSize(s[1:]) > 0:
		return parameter, 1 + wordSize(s[1:])
	case wordSize(s) > 0 && strings.HasPrefix(strings.TrimLeft(s, "0123456789"), "."): // the point of "1." qualifies nothing
		return word, wordSize(s) + 1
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

// A term is a token that means something: neither space nor a comment.
type term struct {
	kind  tokenKind
	text  string
	start int // in the SQL
}

func terms(sql string) (all termList) {
	start := 0
	for kind, text := range tokens(sql) {
		if !isSpace(text) {
			all = append(all, term{kind, text, start})
		}
		start += len(text)
	}
	return all
}

func isSpace(token string) bool {
	return token[0] <= ' ' || token[0] == '#' || strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
}

// is reports whether the term is one of these keywords or marks, given in lower case.
func (t term) is(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.EqualFold(t.text, text) })
}

// name returns the name that the term may be. Under ANSI_QUOTES, text in double quotes is one too.
func (t term) name() (string, bool) {
	if t.kind == word {
		return t.text, true
	}
	if t.kind != quoted && !strings.HasPrefix(t.text, `"`) {
		return "", false
	}
	mark := t.text[:1]
	return strings.ReplaceAll(strings.TrimSuffix(t.text[1:], mark), mark+mark, mark), true
}

// A termList gives the zero term outside its bounds.
type termList []term

func (l termList) at(i int) term {
	if i < 0 || i >= len(l) {
		return term{}
	}
	return l[i]
}

// qualifiedName reads "name" or "schema.name" at i, and returns the index after it, or i if there is none.
func (l termList) qualifiedName(i int, schema string) (models.TableName, int) {
	first, isName := l.at(i).name()
	if !isName {
		return models.TableName{}, i
	}
	if second, isName := l.at(i + 2).name(); isName && l.at(i+1).is(".") {
		return models.TableName{Schema: first, Name: second}, i + 3
	}
	return models.TableName{Schema: schema, Name: first}, i + 1
}

// Words lists the keywords and names in sql, in lower case.
func Words(sql string) []string {
	var words []string
	for kind, text := range tokens(sql) {
		if name, isName := (term{kind: kind, text: text}).name(); isName {
			words = append(words, strings.ToLower(name))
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
			names = append(names, text[1:])
			text = "?"
		}
		out.WriteString(text)
		if !isSpace(text) && text != ";" {
			end = out.Len()
		}
	}
	return out.String()[:end], names
}

// Quote quotes a name.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
