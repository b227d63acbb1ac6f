package api

import (
	"net/http"
	"testing"

	"github.com/danielgtaylor/huma/v2/humatest"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestTheAPIListsEveryKindOfJobAndRefusesOthers(t *testing.T) {
	_, api := humatest.New(t)
	server := &Server{}
	server.jobRoutes(routes{api, server})

	var kinds []string
	for kind := range models.JobWorkflows {
		kinds = append(kinds, string(kind))
	}
	document := api.OpenAPI()
	require.ElementsMatch(t, kinds, document.Components.Schemas.Map()["Job"].Properties["kind"].Enum)
	require.ElementsMatch(t, kinds, document.Paths["/v1/jobs"].Get.Parameters[0].Schema.Enum)

	refusal := api.Get("/v1/jobs?kind=other")
	require.Equal(t, http.StatusUnprocessableEntity, refusal.Code)
	require.Contains(t, refusal.Body.String(), "backfill, purge")
}
