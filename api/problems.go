package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// Problem is the body of every error.
type Problem = huma.ErrorModel

func invalid(format string, args ...any) error { return models.Invalid(fmt.Sprintf(format, args...)) }

// problem decides an error's status. Whatever is not the caller's fault is a server that unstale
// depends on, and worth trying again.
func problem(err error) error {
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, store.ErrNotFound):
		status = http.StatusNotFound
	case errors.As(err, new(models.Invalid)):
		status = http.StatusUnprocessableEntity
	case errors.As(err, new(jobs.Conflict)):
		status = http.StatusConflict
	case errors.As(err, new(models.Blocked)):
		status = http.StatusGatewayTimeout
	}
	return huma.NewError(status, err.Error())
}

func abort(c *gin.Context, status int, detail string) {
	c.Header("Content-Type", "application/problem+json")
	c.AbortWithStatusJSON(status, huma.NewError(status, detail))
}
