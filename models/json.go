package models

import (
	"encoding/base64"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/unstale/unstale/client/shared/keys"
)

// AppendJSON appends a value of that kind as JSON. It is the one encoder of cached values.
func AppendJSON(dst []byte, k keys.Kind, v keys.Value) []byte {
	if v.Presence != keys.Present || k == keys.JSON && len(v.Text) == 0 {
		return append(dst, "null"...)
	}
	switch k {
	case keys.Integer, keys.Float, keys.JSON:
		return append(dst, v.Text...)
	case keys.Binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Text), '"')
	default:
		dst, _ = jsontext.AppendQuote(dst, v.Text) // invalid UTF-8 becomes U+FFFD
		return dst
	}
}
