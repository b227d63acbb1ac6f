package models

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The names of the workflow and activity that call one purge entry's URLs.
const (
	PurgeURLsWorkflow = "PurgeURLs"
	PurgeURLsActivity = "PurgeURLs"
)

// Purge is one of a model's purge entries, as the config states it. Its URL and headers may hold
// secrets, so no message quotes them.
type Purge struct {
	URL     string            `yaml:"url"`
	Method  string            `yaml:"method"`
	Headers map[string]string `yaml:"headers"`
}

// UnmarshalText reads the short form, a URL alone.
func (p *Purge) UnmarshalText(text []byte) error {
	p.URL = string(text)
	return nil
}

// PurgeEntry names a Purge, by its place in its model's list.
type PurgeEntry struct {
	Model string `json:"model"`
	Index int    `json:"index"`
}

func (e PurgeEntry) String() string { return fmt.Sprintf("models.%s.purge.%d", e.Model, e.Index) }

// OwedPurge is a key whose URL has yet to be called. Round rises when the key changes again, so
// that a call which began before that does not settle it.
type OwedPurge struct {
	ID       uint64
	Entry    string `gorm:"size:100;uniqueIndex:idx_unstale_purge_key;index:idx_unstale_purge_next"`
	KeyHash  string `gorm:"size:64;uniqueIndex:idx_unstale_purge_key"`
	RawKey   []byte
	Round    int64
	Failures int `gorm:"index:idx_unstale_purge_next"`
}

// PurgeBacklog counts the keys whose URLs one purge entry has yet to call.
type PurgeBacklog struct {
	Entry    string `json:"entry" doc:"Its path in the config"`
	Owed     int    `json:"owed"`
	Failures int    `json:"failures" doc:"Calls for those keys that have failed"`
}

// Purger is a Purge that has been checked against its model's keys.
type Purger struct {
	PurgeEntry
	Method  string
	url     *Template
	headers map[string]*Template
	model   *Model
}

var (
	httpToken = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	fixedHost = regexp.MustCompile(`^(?i:https?)://[^/?#]+[/?]`)
	control   = regexp.MustCompile(`[\x00-\x1f\x7f]`)
)

// BindPurges checks the model's purge entries, once its keys are known.
func (m *Model) BindPurges(problems *Problems) {
	for i, purge := range m.Purge {
		p := &Purger{PurgeEntry: PurgeEntry{m.Name, i}, Method: strings.ToUpper(cmp.Or(purge.Method, "PURGE")), headers: map[string]*Template{}, model: m}
		if err := p.bind(purge); err != nil {
			problems.Add(p.String(), "%v", err)
		}
		m.Purgers = append(m.Purgers, p)
	}
}

func (p *Purger) bind(purge Purge) (err error) {
	if !httpToken.MatchString(p.Method) {
		return errors.New("the method must be one word, such as PURGE, POST or DELETE")
	}
	if p.url, err = p.template("the URL", strings.TrimSpace(purge.URL)); err != nil {
		return err
	}
	sample := p.url.Literals("x")
	if _, err := url.Parse(sample); err != nil || !fixedHost.MatchString(sample+"/") || len(p.url.parts) > 0 && !fixedHost.MatchString(p.url.prefix) {
		return errors.New("write the URL as https://host/path/{column}; a placeholder cannot be part of the host")
	}
	for name, value := range purge.Headers {
		if !httpToken.MatchString(name) {
			return errors.New("a header's name must be one word, such as Authorization")
		}
		if p.headers[name], err = p.template("the header "+name, strings.TrimSpace(value)); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(p.model.Keys, p.fits) {
		return errors.New("no one key of the model has all its placeholders, free of md5 and replace; their values are read from the key")
	}
	return nil
}

func (p *Purger) template(what, source string) (*Template, error) {
	table := Table{Columns: p.model.Keyspace().Columns}
	t, err := NewTemplate(source, false, table.Column)
	if err != nil || t.IsPattern() || control.MatchString(source) {
		return nil, fmt.Errorf("%s must be one line whose placeholders are columns of the key, %v; write {{ and }} for literal braces", what, Names(table.Columns))
	}
	return t, nil
}

// fits reports whether a key of that template tells every value that a call needs.
func (p *Purger) fits(key *Template) bool {
	lacks := func(c Column) bool {
		return !slices.ContainsFunc(key.parts, func(part part) bool {
			return part.column >= 0 && key.Columns[part.column].Name == c.Name && part.reversible()
		})
	}
	for _, t := range p.headers {
		if slices.ContainsFunc(t.Columns, lacks) {
			return false
		}
	}
	return !slices.ContainsFunc(p.url.Columns, lacks)
}

// Concerns reports whether a key has a URL under this entry.
func (p *Purger) Concerns(key string) bool {
	t, _, ok := p.model.Template(key)
	return ok && p.fits(t)
}

// Render returns the URL and headers for a key.
func (p *Purger) Render(key string) (address string, headers map[string]string, err error) {
	t, row, ok := p.model.Template(key)
	if !ok || !p.fits(t) {
		return "", nil, errors.New("the key no longer fits the model")
	}
	headers = map[string]string{}
	for name, header := range p.headers {
		headers[name] = header.escaped(t, row)
	}
	address = p.url.escaped(t, row)
	// Servers resolve dot segments even after decoding, which would aim the call at another path.
	if u, err := url.Parse(address); err != nil || slices.ContainsFunc(strings.Split(u.Path, "/"), func(s string) bool { return s == "." || s == ".." }) {
		return "", nil, errors.New("a value would put . or .. in the URL's path")
	}
	return address, headers, nil
}

// escaped renders the template from a key's values, with all but letters, digits and -._~ of each
// percent-encoded.
func (t *Template) escaped(key *Template, row []Value) string {
	text := t.prefix
	for i := range t.parts {
		p := &t.parts[i]
		value := row[slices.Index(Names(key.Columns), t.Columns[p.column].Name)]
		text += strings.ReplaceAll(url.QueryEscape(string(t.appendValue(nil, p, value.Text))), "+", "%20") + p.suffix
	}
	return text
}
