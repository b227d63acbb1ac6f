package api

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/unstale/unstale/internal/envelope"
	"github.com/unstale/unstale/models"
)

const changesPath = "/v1/changes"

// Intake makes change signals durable.
type Intake interface {
	Accept(ctx context.Context, body []byte) (models.Receipt, error)
}

// changeRoutes leaves the body of a change to the intake, because no one schema fits its formats.
func (s *Server) changeRoutes(router *gin.Engine, r routes) {
	router.POST(changesPath, s.takeChanges)
	document := r.api.OpenAPI()
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: document.Components.Schemas.Schema(t, true, "")}}
	}
	document.AddOperation(&huma.Operation{
		OperationID: "signal-changes", Method: http.MethodPost, Path: changesPath, Summary: "Say that rows have changed; answers once that is durable",
		RequestBody: &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{"application/json": {Schema: &huma.Schema{
			Description: "One change or an array, in unstale's format or that of Debezium, Canal or Maxwell",
			Examples:    []any{map[string]any{"table": "orders", "row": map[string]int{"id": 1024}}},
		}}}},
		Responses: map[string]*huma.Response{
			"202":     {Description: "Accepted", Content: content("application/json", reflect.TypeFor[models.Receipt]())},
			"default": {Description: "Error", Content: content("application/problem+json", reflect.TypeFor[Problem]())},
		},
	})
	handle(r, "list-rejects", "GET /v1/rejects", 0, "List the outbox rows, Temporal signals and purge calls that failed for good",
		func(ctx context.Context, in *struct{ Paging[uint64] }) (List[models.Reject], error) {
			rows, err := s.Store.Rejects(ctx, in.Cursor, in.Limit+1)
			return listOf(rows, in.Limit, func(r models.Reject) (models.Reject, string) { return r, strconv.FormatUint(r.ID, 10) }), err
		})
}

func (s *Server) takeChanges(c *gin.Context) {
	body, ok := readBody(c, envelope.MaxBytes)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), requestTimeout)
	defer cancel()
	receipt, err := s.Intake.Accept(ctx, body)
	if refusal := huma.StatusError(nil); err != nil && errors.As(problem(err), &refusal) {
		abort(c, refusal.GetStatus(), err.Error())
		return
	}
	c.JSON(http.StatusAccepted, receipt)
}

// authorization is the header of that name. A change may carry its token in the URL instead, because
// Debezium Server's HTTP sink has no setting for a fixed header.
func authorization(c *gin.Context) string {
	if token := c.Query("access_token"); token != "" && c.Request.URL.Path == changesPath {
		return "Bearer " + token
	}
	return c.GetHeader("Authorization")
}
