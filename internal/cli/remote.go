package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/app"
	"github.com/unstale/unstale/internal/config"
)

// locate finds the API and its token. The config's other fields may be unreadable here, as when
// this shell lacks the database's password, and that does not matter.
func (s *session) locate() (address, token string) {
	c, _ := config.Load(s.configFile)
	kept := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(string(c.DataDir), name))
		return strings.TrimSpace(string(text))
	}
	listen := c.API.Listen
	if strings.HasPrefix(listen, ":") {
		listen = "127.0.0.1" + listen
	}
	address = cmp.Or(s.url, kept(app.URLFile), listen)
	if !strings.Contains(address, "://") {
		address = c.API.Scheme() + address
	}
	return strings.TrimSuffix(address, "/"), strings.TrimSpace(cmp.Or(os.Getenv("UNSTALE_TOKEN"), string(c.API.Token), kept(app.TokenFile)))
}

// A request is a call to the API: a method and a path, and perhaps more.
type request struct {
	call   string
	query  url.Values
	body   []byte
	header http.Header
}

func post[Body any](path string, body Body) request {
	text, _ := json.Marshal(body)
	return request{call: "POST " + path, body: text}
}

func get(path string, pairs ...string) request {
	r := request{call: "GET " + path, query: url.Values{}}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			r.query.Set(pairs[i], pairs[i+1])
		}
	}
	return r
}

// A refusal is an answer of the API that asking again would not change.
type refusal struct{ error }

func call[Out any](ctx context.Context, s *session, r request) (out Out, err error) {
	address, token := s.locate()
	method, path, _ := strings.Cut(r.call, " ")
	req, err := http.NewRequestWithContext(ctx, method, address+path+"?"+r.query.Encode(), bytes.NewReader(r.body))
	if err != nil {
		return out, err
	}
	if r.header != nil {
		req.Header = r.header
	}
	req.Header.Set("Authorization", "Bearer "+token)
	res, err := s.httpClient().Do(req)
	if err != nil {
		return out, fmt.Errorf("cannot reach unstale at %s (%w); start it, or name it with --config or --url", address, errors.Unwrap(err))
	}
	defer func() { _ = res.Body.Close() }()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return out, err
	}
	if res.StatusCode < http.StatusMultipleChoices {
		if err := json.Unmarshal(body, &out); err != nil {
			return out, fmt.Errorf("%s does not answer as unstale does: %w", address, err)
		}
		return out, nil
	}
	var problem api.Problem
	_ = json.Unmarshal(body, &problem) // a proxy's error page leaves just the status
	message := cmp.Or(problem.Detail, res.Status)
	for _, detail := range problem.Errors {
		message += "; " + detail.Location + ": " + detail.Message
	}
	if res.StatusCode == http.StatusUnauthorized {
		message = "the API refuses the token; set $UNSTALE_TOKEN, or name the service's config with --config"
	}
	err = errors.New(message)
	if res.StatusCode < http.StatusInternalServerError {
		err = refusal{err}
	}
	return out, err
}

// show calls the API, and prints the answer as JSON or else with print.
func show[Out any](ctx context.Context, s *session, r request, print func(Out)) (Out, error) {
	out, err := call[Out](ctx, s, r)
	if err == nil {
		present(s, out, print)
	}
	return out, err
}

// run is show, for a caller that needs only the error.
func run[Out any](ctx context.Context, s *session, r request, print func(Out)) error {
	_, err := show(ctx, s, r, print)
	return err
}
