// Package api is the HTTP interface: gin serves it, and huma checks each request against the
// OpenAPI document that it generates from the handlers.
package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Reader is the instance that reads the log, whether this one or another.
type Reader interface {
	Report() models.Report
	Sync(ctx context.Context, model string) error
}

// Inspector answers questions about keys, and changes none.
type Inspector interface {
	Explain(ctx context.Context, key string) (models.Explanation, error)
	CheckOwned(ctx context.Context, keys []string) error
	EstimateBackfill(ctx context.Context, model string) (models.MemoryEstimate, error)
}

// Server is what the handlers work with.
type Server struct {
	Token, ReadToken config.Secret
	Version          string
	Catalog          catalog.Catalog
	Reader           Reader
	Inspector        Inspector
	Doubts           DoubtSettler
	Intake           Intake
	Inboxes          []string
	NoBinlog         bool
	Jobs             *jobs.Jobs
	Store            *store.Store
	Metrics          *metrics.Metrics
	Temporal         temporal.Info
	Log              *slog.Logger
}

// requestTimeout bounds every call but a sync, which has its own.
const requestTimeout = 30 * time.Second

// Probes returns the handler of an instance that has no API: /healthz, /readyz and /metrics.
func (s *Server) Probes() *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.HandleMethodNotAllowed = true
	router.Use(gin.CustomRecoveryWithWriter(nil, func(c *gin.Context, cause any) {
		s.Log.Error("a handler panicked", "path", c.FullPath(), "cause", cause)
		abort(c, http.StatusInternalServerError, "unstale has a bug; its log has the cause")
	}), s.authorize)
	router.NoRoute(func(c *gin.Context) { abort(c, http.StatusNotFound, "there is no such path; /openapi.json lists them") })
	router.NoMethod(func(c *gin.Context) {
		abort(c, http.StatusMethodNotAllowed, "this path takes "+c.Writer.Header().Get("Allow"))
	})
	router.GET("/healthz", func(c *gin.Context) { c.String(http.StatusOK, "alive\n") })
	router.GET("/readyz", s.ready)
	router.GET("/metrics", gin.WrapH(promhttp.HandlerFor(s.Metrics.Registry, promhttp.HandlerOpts{})))
	return router
}

// Handler returns the whole API.
func (s *Server) Handler() *gin.Engine {
	router := s.Probes()
	consoleRoutes(router)
	router.Use(readAsJSON, limitValues)
	settings := huma.DefaultConfig("unstale", s.Version)
	settings.Info.Description = "Keeps Redis caches consistent with MySQL. Errors are RFC 9457 problems."
	// Answers have no $schema fields, and there is no page from a CDN.
	settings.CreateHooks = nil
	settings.DocsPath = ""
	settings.SchemasPath = ""
	settings.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	settings.Security = []map[string][]string{{"token": {}}}
	r := routes{humagin.New(router, settings), s}
	s.statusRoutes(r)
	s.jobRoutes(r)
	s.letterRoutes(r)
	s.doubtRoutes(r)
	s.switchRoutes(r)
	s.changeRoutes(router, r)
	return router
}

type routes struct {
	api    huma.API
	server *Server
}

// A reply is a response's body.
type reply[T any] struct{ Body T }

// handle registers a handler. call is a method and a path; a status of 202 or 201 replaces 200.
func handle[In, Out any](r routes, id, call string, status int, summary string, handler func(context.Context, *In) (Out, error)) {
	method, path, _ := strings.Cut(call, " ")
	operation := huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, DefaultStatus: status}
	operation.RejectUnknownQueryParameters = method != http.MethodGet // or "?dry_run=true" would start a real job
	huma.Register(r.api, operation, func(ctx context.Context, in *In) (*reply[Out], error) {
		if path != syncPath {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, requestTimeout)
			defer cancel()
		}
		out, err := handler(ctx, in)
		if err != nil {
			return nil, problem(err)
		}
		return &reply[Out]{out}, nil
	})
}

func (s *Server) authorize(c *gin.Context) {
	path := c.Request.URL.Path
	if path != "/v1" && !strings.HasPrefix(path, "/v1/") {
		return
	}
	scheme, token, _ := strings.Cut(authorization(c), " ")
	is := func(secret config.Secret) bool {
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		want := sha256.Sum256([]byte(strings.TrimSpace(string(secret))))
		return secret != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
	switch {
	case is(s.Token):
	case !is(s.ReadToken):
		c.Header("WWW-Authenticate", "Bearer")
		abort(c, http.StatusUnauthorized, "send the header Authorization: Bearer TOKEN; the token is api.token, or else in the file token in data_dir")
	case c.Request.Method != http.MethodGet && path != syncPath:
		abort(c, http.StatusForbidden, "this token can only read; use api.token")
	}
}

// model finds a model by its name, in any case.
func (s *Server) model(name string) (*catalog.Model, error) {
	for _, m := range s.Catalog {
		if strings.EqualFold(m.Name, strings.TrimSpace(name)) {
			return m, nil
		}
	}
	return nil, invalid("%s", models.Unknown("model", name, s.Catalog.Names()))
}

// modelName is model, for a field that may be empty.
func (s *Server) modelName(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	m, err := s.model(name)
	if err != nil {
		return "", err
	}
	return m.Name, nil
}

// Paging selects one page of a list.
type Paging[Cursor any] struct {
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
	Cursor Cursor `query:"cursor" doc:"The next of the page before"`
}

// List is one page, newest first.
type List[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next,omitempty" doc:"The cursor of the next page, if there is one"`
}

// listOf makes a page from up to limit+1 rows.
func listOf[Row, T any](rows []Row, limit int, view func(Row) (T, string)) List[T] {
	list := List[T]{Items: []T{}}
	for _, row := range rows[:min(len(rows), limit)] {
		item, cursor := view(row)
		list.Items = append(list.Items, item)
		if len(rows) > limit {
			list.Next = cursor
		}
	}
	return list
}
