package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a body other than a change signal's. The largest right one has about 3,000 values.
const (
	maxBodyBytes  = 1 << 20
	maxBodyValues = 10_000
)

// readAsJSON takes a body as curl -d and PowerShell send it: under any content type, and with or
// without a byte order mark.
func readAsJSON(c *gin.Context) {
	c.Request = c.Request.Clone(c.Request.Context()) // net/http must keep the original, to know if its body was read
	c.Request.Header.Set("Content-Type", "application/json")
	c.Request.Body = struct {
		io.Reader
		io.Closer
	}{transform.NewReader(c.Request.Body, unicode.BOMOverride(encoding.Nop.NewDecoder())), c.Request.Body}
}

// readBody reads a whole body, or answers with an error and returns false.
func readBody(c *gin.Context, limit int64) ([]byte, bool) {
	connection := http.NewResponseController(c.Writer)
	_ = connection.SetReadDeadline(time.Now().Add(requestTimeout)) // it fails only once the connection has closed
	body, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		abort(c, http.StatusRequestEntityTooLarge, "the body is larger than "+humanize.IBytes(uint64(limit))+"; send less at once")
	} else if err != nil {
		abort(c, http.StatusBadRequest, "read the body: "+err.Error())
	} else {
		_ = connection.SetReadDeadline(time.Time{})
	}
	return body, err == nil
}

// limitValues refuses a body with too many values before huma checks it, which takes a hundred times
// the body's size in memory if each is wrong.
func limitValues(c *gin.Context) {
	if c.FullPath() == changesPath || c.FullPath() == "" || c.Request.Method == http.MethodGet {
		return
	}
	body, ok := readBody(c, maxBodyBytes)
	if !ok {
		return
	}
	c.Request.Body = io.NopCloser(bytes.NewReader(body))
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for range maxBodyValues + 1 {
		if _, err := decoder.ReadToken(); err != nil { // its end, or a fault that huma will name
			return
		}
	}
	abort(c, http.StatusUnprocessableEntity, fmt.Sprintf("the body has more than %d names and values; /openapi.json lists the fields of this call", maxBodyValues))
}
