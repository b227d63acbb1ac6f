package envelope

import (
	"cmp"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/unstale/unstale/models"
)

var ownFields = []string{"id", "eventId", "table", "op", "pk", "row", "before", "after", "version"}

// readOwn reads {"table","row"} and {"eventId","table","op","pk","version","before","after"}. It
// refuses other fields: a misspelled "before" would leave a key stale.
func readOwn(o object) (Change, error) {
	for name := range o {
		if !slices.Contains(ownFields, name) {
			return Change{}, errors.New(models.Unknown("field", name, ownFields))
		}
	}
	c := Change{ID: cmp.Or(o.text("id"), o.text("eventId")), Table: o.text("table")}
	if c.ID == "" && (o["id"].Kind() == '{' || o["eventId"].Kind() == '{') {
		return c, errors.New("its id must be a string or a number")
	}
	if o.has("version") {
		c.Version = Cell{raw: o["version"]}
	}
	row, rowErr := o.image("row", own)
	after, afterErr := o.image("after", own)
	before, err := o.image("before", own)
	if err = cmp.Or(rowErr, afterErr, err); err != nil {
		return c, err
	}
	c.Before = before
	c.After = merge(row, after)
	switch o["pk"].Kind() {
	case '{':
		var pk Image
		pk, err = o.image("pk", own)
		c.After = merge(pk, c.After)
	case '[':
		var values []jsontext.Value
		values, err = field[[]jsontext.Value](o, "pk", "an array")
		for _, raw := range values {
			c.PK = append(c.PK, Cell{raw: raw})
		}
	default:
		if o.has("pk") {
			c.PK = []Cell{{raw: o["pk"]}}
		}
	}
	if len(c.After)+len(c.PK) == 0 && !o.has("op") {
		return c, c.setOp("delete")
	}
	return c, cmp.Or(err, c.setOp(o.text("op")))
}
