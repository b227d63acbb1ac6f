package intake

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/envelope"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// orders is a table (id, user_id) with one model, whose key is user:{user_id}.
func orders(t *testing.T) (*table, *catalog.Model) {
	definition := &catalog.Table{
		TableName: models.TableName{Schema: "shop", Name: "orders"},
		Columns:   []keys.Column{{Name: "id", Kind: keys.Integer}, {Name: "user_id", Kind: keys.Integer, Type: "int"}},
		Indexes:   []catalog.Index{{Unique: true, Columns: []string{"id"}}, {Columns: []string{"user_id"}}},
	}
	template, err := keys.NewTemplate("user:{user_id}", false, definition.Column)
	require.NoError(t, err)
	m := &catalog.Model{Spec: catalog.Spec{Name: "list", Strategy: catalog.Invalidate}, MainTable: definition.TableName, Keys: []*keys.Template{template}}
	m.Triggers = []*catalog.Trigger{{Table: m.MainTable, Keys: m.Keys}}
	return newTable(catalog.Catalog{m}, definition, nil), m
}

func allowAll(string, models.TableName, []byte) (models.Override, bool) {
	return models.Override{}, true
}

// change parses a signal about orders.
func change(t *testing.T, fields string) envelope.Change {
	changes, err := envelope.Parse([]byte(`{"table": "orders", ` + fields + `}`))
	require.NoError(t, err)
	return changes[0]
}

func TestASignalDirtiesTheKeysOfEveryImageThatMayBeRight(t *testing.T) {
	table, _ := orders(t)
	rowOfUser9 := []keys.Value{keys.TextValue("9")}
	for _, test := range []struct {
		fields string
		row    []keys.Value
		want   []string
	}{
		{`"before": {"user_id": 1}, "after": {"user_id": 2}`, nil, []string{"user:1", "user:2"}},
		{`"after": {"id": 5}`, rowOfUser9, []string{"user:9"}},
		{`"after": {"id": 5, "user_id": 2}`, rowOfUser9, []string{"user:2", "user:9"}},
		{`"after": {"id": 5}`, nil, []string{"a sweep"}},
	} {
		c := change(t, test.fields)
		var got []string
		for _, dirtied := range table.written(c, table.values(c.After), test.row, allowAll) {
			if isSweep(dirtied) {
				dirtied.Key = "a sweep"
			}
			got = append(got, dirtied.Key)
		}
		slices.Sort(got)
		require.Equal(t, test.want, slices.Compact(got), test.fields)
	}
}

func TestOnlyAUniqueIndexIdentifiesARow(t *testing.T) {
	table, _ := orders(t)
	c := change(t, `"pk": 5`)
	require.NoError(t, table.nameKey(&c))
	id, identified := table.identify(c.After)
	require.True(t, identified)
	require.Equal(t, models.RowID{Table: table.TableName, Columns: []string{"id"}, Values: []keys.Value{keys.TextValue("5")}}, id)

	_, identified = table.identify(change(t, `"after": {"user_id": 2}`).After)
	require.False(t, identified)
	c = change(t, `"pk": [5, 6]`)
	require.ErrorAs(t, table.nameKey(&c), new(models.Invalid))
}

func TestASenderIsToldWhatCouldNotBeRead(t *testing.T) {
	table, _ := orders(t)
	require.Contains(t, table.misread(change(t, `"after": {"userid": 2}`).After), `did you mean "user_id"`)
	require.Contains(t, table.misread(change(t, `"after": {"user_id": "two"}`).After), "orders.user_id is not a int")
	require.Empty(t, table.misread(change(t, `"after": {"user_id": 2}`).After))
}

func TestASignalledStatementSweepsWhatItMayHaveChanged(t *testing.T) {
	_, m := orders(t)
	for statement, want := range map[string]bool{
		"TRUNCATE orders":                        true,
		"UPDATE other SET v = 1":                 true, // through a trigger
		"TRUNCATE other":                         false,
		"ALTER TABLE orders ADD INDEX (user_id)": false,
	} {
		require.Equal(t, want, stalesOf(statement, "shop")(m, m.MainTable), statement)
	}
}
