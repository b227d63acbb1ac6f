package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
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

// Purger is a Purge that has been checked against its model's keys.
type Purger struct {
	models.PurgeEntry
	Method  string
	url     *keys.Template
	headers map[string]*keys.Template
	model   *Model
}

var (
	httpToken = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	fixedHost = regexp.MustCompile(`^(?i:https?)://[^/?#]+[/?]`)
	control   = regexp.MustCompile(`[\x00-\x1f\x7f]`)
)

// BindPurges checks the model's purge entries, once its keys are known.
func (m *Model) BindPurges(problems *models.Problems) {
	for i, purge := range m.Purge {
		p := &Purger{PurgeEntry: models.PurgeEntry{Model: m.Name, Index: i}, Method: strings.ToUpper(cmp.Or(purge.Method, "PURGE")), headers: map[string]*keys.Template{}, model: m}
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
	if _, err := url.Parse(sample); err != nil || !fixedHost.MatchString(sample+"/") || !p.url.IsConstant() && !fixedHost.MatchString(p.url.Prefix()) {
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

func (p *Purger) template(what, source string) (*keys.Template, error) {
	table := Table{Columns: p.model.Keyspace().Columns}
	t, err := keys.NewTemplate(source, false, table.Column)
	if err != nil || t.IsPattern() || control.MatchString(source) {
		return nil, fmt.Errorf("%s must be one line whose placeholders are columns of the key, %v; write {{ and }} for literal braces", what, keys.Names(table.Columns))
	}
	return t, nil
}

// fits reports whether a key of that template tells every value that a call needs.
func (p *Purger) fits(key *keys.Template) bool {
	lacks := func(c keys.Column) bool { return !key.Tells(c.Name) }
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
		headers[name] = header.Escaped(t, row)
	}
	address = p.url.Escaped(t, row)
	// Servers resolve dot segments even after decoding, which would aim the call at another path.
	if u, err := url.Parse(address); err != nil || slices.ContainsFunc(strings.Split(u.Path, "/"), func(s string) bool { return s == "." || s == ".." }) {
		return "", nil, errors.New("a value would put . or .. in the URL's path")
	}
	return address, headers, nil
}
