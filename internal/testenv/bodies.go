package testenv

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Filler is the text that WrongBodies are full of.
const Filler = "zq"

// WrongBodies returns bodies of about a size that no call takes.
func WrongBodies(size int) []string {
	size -= 100
	list := func(item string) string { return strings.Repeat(item+",", size/(len(item)+1)) + item }
	fields := func(count int) string {
		var text strings.Builder
		for i := 0; i < count && text.Len() < size; i++ {
			fmt.Fprintf(&text, `"%s%x":1,`, Filler, i)
		}
		return text.String() + `"z":1`
	}
	long := `"` + strings.Repeat(Filler, size/len(Filler)) + `"`
	bodies := []string{
		"{" + fields(size) + "}", "{" + fields(1000) + "}", "{" + long + ":1}", long, long[1:], "[" + list("{}") + "]", "[" + list("1") + "]",
		strings.Repeat("[", size), strings.Repeat(`{"a":`, size/5), `{"model":"t","keys":[` + list("1") + "]}", `{"model":"t","rate_limit":` + strings.Repeat("9", size) + "}",
		`{"table":"nothing","row":{` + fields(size) + "}}", `{"table":"nothing","type":"x","data":[` + list("{}") + "]}", `{"payload":{"op":"x"},"schema":{"fields":[` + list("{}") + "]}}",
	}
	for _, field := range []string{"model", "key", "timeout", "from", "gtids", "table", "tenant", "ttl", "until", "op"} {
		bodies = append(bodies, fmt.Sprintf(`{%q:%s}`, field, long), fmt.Sprintf(`{"reason":"x","paused":true,%q:%s}`, field, long))
	}
	return bodies
}

// Calls lists every call in the OpenAPI document, as "POST /v1/jobs/{id}/pause".
func (u *Unstale) Calls() (calls []string) {
	u.t.Helper()
	paths := Call[struct {
		Paths map[string]map[string]json.RawMessage
	}](u, "GET /openapi.json", "").Paths
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		for method := range paths[path] {
			calls = append(calls, strings.ToUpper(method)+" "+path)
		}
	}
	return calls
}

// BodyLimit is the size of the largest body that a call takes.
func BodyLimit(call string) int {
	if call == "POST /v1/changes" {
		return 4 << 20
	}
	return 1 << 20
}
