package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// Problem is the body of every error.
type Problem = huma.ErrorModel

// An error's reply is small whatever the request was.
const (
	maxErrors     = 10
	maxErrorSize  = 200 // of each one's message and location, in bytes
	maxDetailSize = 2000
)

func init() { huma.NewError = newProblem }

// newProblem replaces huma's own, which puts the value at fault beside each error: for an unknown
// field, that is the whole body.
func newProblem(status int, detail string, errs ...error) huma.StatusError {
	p := &Problem{Status: status, Title: http.StatusText(status), Detail: shorten(detail, maxDetailSize)}
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	for _, err := range errs[:min(len(errs), maxErrors)] {
		found, isDetail := errors.AsType[*huma.ErrorDetail](err)
		if !isDetail {
			found = &huma.ErrorDetail{Message: err.Error()}
		}
		p.Errors = append(p.Errors, &huma.ErrorDetail{Message: shorten(found.Message, maxErrorSize), Location: shorten(found.Location, maxErrorSize)})
	}
	if len(errs) > maxErrors {
		p.Detail += fmt.Sprintf("; these are the first %d of %d errors", maxErrors, len(errs))
	}
	return p
}

// shorten takes the middle out of a long text: a message often ends with the fix.
func shorten(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size/2]+"…"+text[len(text)-size/2:], "")
}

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
