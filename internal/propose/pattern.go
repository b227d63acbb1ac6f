// Package propose drafts a config from a schema and a sample of the keys in Redis.
package propose

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A pattern is what keys have in common once their values are taken out.
type pattern struct {
	name     string   // such as user:<number>:orders
	literals []string // the text before each value, and after the last
	values   []valueKind
	keys     []string
}

type valueKind string

const (
	number valueKind = "number"
	uuid   valueKind = "uuid"
	email  valueKind = "email"
	token  valueKind = "token" // a hash, or a secret
)

const (
	maxKeySize   = 512
	minTokenSize = 16
)

var (
	piece   = regexp.MustCompile(`([\w.+-]+@[\w.-]+)|([[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})|[\pL\pN]+`)
	letters = regexp.MustCompile(`[\pL\pN]+`)
)

func split(key string) (p pattern) {
	done := 0
	for _, m := range piece.FindAllStringSubmatchIndex(key, -1) {
		var kind valueKind
		switch text := key[m[0]:m[1]]; {
		case m[2] >= 0:
			kind = email
		case m[4] >= 0:
			kind = uuid
		case strings.Trim(text, "0123456789") == "":
			kind = number
		case len(text) >= minTokenSize && strings.ContainsFunc(text, unicode.IsDigit):
			kind = token
		default:
			continue
		}
		p.name += key[done:m[0]] + "<" + string(kind) + ">"
		p.literals = append(p.literals, key[done:m[0]])
		p.values = append(p.values, kind)
		done = m[1]
	}
	p.name = p.name + key[done:]
	p.literals = append(p.literals, key[done:])
	return p
}

// patterns groups the keys that are printable text, the commonest first.
func patterns(keys []string) []*pattern {
	byName := map[string]*pattern{}
	for _, key := range keys {
		if len(key) > maxKeySize || !utf8.ValidString(key) || strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) }) {
			continue
		}
		p := split(key)
		if byName[p.name] == nil {
			byName[p.name] = &p
		}
		byName[p.name].keys = append(byName[p.name].keys, key)
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *pattern) int {
		return cmp.Or(len(b.keys)-len(a.keys), strings.Compare(a.name, b.name))
	})
}

// stem spells a name without its case, its separators or its plural.
func stem(name string) string {
	s := strings.ToLower(strings.Join(letters.FindAllString(name, -1), ""))
	if root, ok := strings.CutSuffix(s, "ies"); ok {
		return root + "y"
	}
	return strings.TrimRight(s, "es")
}

// phrases lists the stems of the runs of up to three words in text: the last first, and of those
// the longest.
func phrases(text string) (found []string) {
	words := letters.FindAllString(text, -1)
	for end := len(words); end > 0; end-- {
		for start := max(end-3, 0); start < end; start++ {
			found = append(found, stem(strings.Join(words[start:end], "")))
		}
	}
	return found
}
