package propose

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// table has the primary key id.
func table(name string, columns ...keys.Column) *catalog.Table {
	return &catalog.Table{
		TableName: models.TableName{Schema: "shop", Name: name}, Columns: columns,
		Indexes: []catalog.Index{{Unique: true, Columns: []string{"id"}}},
	}
}

func TestAKeySuggestsItsTableAndTemplate(t *testing.T) {
	id := keys.Column{Name: "id", Kind: keys.Integer}
	tables := []*catalog.Table{
		table("users", id, keys.Column{Name: "email", Kind: keys.Text}),
		table("orders", id, keys.Column{Name: "user_id", Kind: keys.Integer}),
		table("categories", id),
		table("devices", keys.Column{Name: "id", Kind: keys.Binary}),
	}
	for key, want := range map[string]string{
		"user:7":               "users user:{id}",
		"category:3":           "categories category:{id}",
		"user:ann@example.com": "users user:{email}",
		"user:7:orders":        "orders user:{user_id}:orders",
		"orders:user:7":        "orders orders:user:{user_id}",
		"user:7:orders:page:2": "orders user:{user_id}:orders:page:{*}",
		"{user}:7":             "users {{user}}:{id}",
		"device:123e4567-e89b-12d3-a456-426614174000": "devices device:{id|uuid}",
		"user:7:cart": "",
		"lock:user:7": "",
		"invoice:7":   "",
		"users":       "",
	} {
		p, got := split(key), ""
		if table, template, ok := p.guess(tables); ok {
			got = table.Name + " " + template
		}
		require.Equal(t, want, got, key)
	}
}

func TestPatternsShowNoValuesAndComeCommonestFirst(t *testing.T) {
	var names []string
	for _, p := range patterns([]string{"reset:9f8e7d6c5b4a39281706", "user:1", "user:2", "binary:\x00", strings.Repeat("k", maxKeySize+1)}) {
		names = append(names, p.name)
	}
	require.Equal(t, []string{"user:<number>", "reset:<token>"}, names)
}

func TestADraftHasNoPasswordAndParsesToWhatItWasMadeFrom(t *testing.T) {
	var mysqlURL, redisURL config.URL
	require.NoError(t, mysqlURL.UnmarshalText([]byte("mysql://app:s3cret@db:3306/shop?tls=true")))
	require.NoError(t, redisURL.UnmarshalText([]byte("redis://:s3cret@a:1,b:2")))
	spec := catalog.Spec{Name: "null", Table: "order items", Key: []string{"price:${id} # net"}, Strategy: catalog.Invalidate}
	text := Servers(mysqlURL, redisURL) + (&Draft{Models: []Model{{&catalog.Model{Spec: spec}, 2}}, Left: []string{"lock:<number>"}}).String()
	require.NotContains(t, text, "s3cret")

	c, problems := config.Parse("unstale.yaml", []byte(text), func(name string) (string, bool) {
		return "s3cret", name == MySQLPassword || name == RedisPassword
	})
	require.Empty(t, problems)
	require.Equal(t, mysqlURL, c.MySQL.URL)
	require.Equal(t, redisURL, c.Redis.URL)
	require.Equal(t, spec.Name, c.Models[0].Name)
	require.Equal(t, spec.Table, c.Models[0].Table)
	require.Equal(t, spec.Key, c.Models[0].Key)
}
