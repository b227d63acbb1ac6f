package ownership_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const entry = `{"fence":"0123456789abcdef01234567.","data":1}`

func TestWhoseAKeyIs(t *testing.T) {
	ctx := t.Context()
	server := testenv.StartMySQL(t, testenv.UsualGTIDs())
	redis := testenv.StartRedis(t).Client
	db := server.Database(t, "shop")
	testenv.Exec(t, db, `CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(20) UNIQUE); CREATE TABLE u (name VARCHAR(20));
		INSERT INTO t VALUES (1, 'a b'); INSERT INTO u VALUES ('watched')`)
	c, problems := config.Parse("unstale.yaml", fmt.Appendf(nil, `
mysql: {url: %q}
redis: {url: "redis://127.0.0.1"}
models:
  id: {table: t, key: ["id:{id}", "id:all"], strategy: invalidate}
  name: {table: t, key: "name:{name}", strategy: invalidate, except: "name:{*}:lock", watch: {table: u}}
  all: {table: t, key: "all:{name}", strategy: invalidate, owns: all}
  slug: {table: t, key: "slug:{name|replace(' ','_')}", strategy: invalidate}
  entry: {table: t, key: "entry:{name}", strategy: upsert}`, server.URL("shop")), os.LookupEnv)
	require.Empty(t, problems)
	primary, err := mysql.Open(ctx, c.MySQL, c.Limits)
	require.NoError(t, err)
	t.Cleanup(func() { _ = primary.Close() })
	configured := primary.Compile(ctx, c.Models, &problems)
	require.False(t, problems.Fatal(), problems)

	keys := cache.New(redis, time.Second)
	classifier := &ownership.Classifier{
		MySQL: primary, Cache: keys, Peers: &ownership.Peers{MySQL: primary, Cache: keys, Deployment: "this"},
		Kept: func(string) models.KeySet { return models.KeySetOf([]string{"name:kept", "all:kept"}) },
	}
	whose := func(q ownership.Question) string {
		answer, err := classifier.Classify(ctx, q)
		require.NoError(t, err)
		return map[[3]int]string{{1, 0, 0}: "owned", {0, 1, 0}: "in doubt", {0, 0, 1}: "foreign"}[[3]int{len(answer.Owned), len(answer.InDoubt), len(answer.Foreign)}]
	}
	cases := []struct{ model, key, value, alone, shared string }{
		{"id", "id:1", "x", "owned", "owned"},
		{"id", "id:2", "x", "owned", "in doubt"},
		{"id", "id:all", "x", "owned", "owned"},
		{"id", "id:next", "x", "foreign", "foreign"},
		{"name", "name:a b", "x", "owned", "owned"},
		{"name", "name:A B", "x", "in doubt", "in doubt"},
		{"name", "name:watched", "x", "owned", "owned"},
		{"name", "name:a b:lock", "x", "foreign", "foreign"},
		{"name", "name:kept", "x", "foreign", "foreign"},
		{"all", "all:gone", "x", "owned", "in doubt"},
		{"all", "all:kept", "x", "foreign", "foreign"},
		{"slug", "slug:a_b", "x", "owned", "owned"},
		{"slug", "slug:a_c", "x", "in doubt", "in doubt"},
		{"entry", "entry:gone", entry, "owned", "in doubt"},
		{"entry", "entry:views", "7", "foreign", "foreign"},
	}
	for _, c := range cases {
		require.NoError(t, redis.Set(ctx, c.key, c.value, 0).Err())
		require.Equal(t, c.alone, whose(ownership.Question{Model: configured.Named(c.model), Keys: []string{c.key}}), c.key)
	}
	name := configured.Named("name")
	require.Equal(t, "owned", whose(ownership.Question{Model: name, Keys: []string{"name:gone"}, Changed: true}))
	require.Equal(t, "foreign", whose(ownership.Question{Model: name, Keys: []string{"name:a:lock"}, Changed: true}))

	retired, err := catalog.FromKeyspace("entry", configured.Named("entry").Keyspace())
	require.NoError(t, err)
	require.Equal(t, "owned", whose(ownership.Question{Model: retired, Keys: []string{"entry:gone"}}))
	require.Equal(t, "foreign", whose(ownership.Question{Model: retired, Keys: []string{"entry:views"}}))

	testenv.Exec(t, db, "INSERT INTO t VALUES (3, 'a c')")
	require.Equal(t, "owned", whose(ownership.Question{Model: configured.Named("slug"), Keys: []string{"slug:a_c"}, RowsSince: time.Now()}))
	testenv.Exec(t, db, "DELETE FROM t WHERE id = 3")

	// One with the same server and tables is this deployment only if it ended before this one began.
	require.NoError(t, (&ownership.Peers{MySQL: primary, Cache: keys, Catalog: configured, Deployment: "twin"}).Renew(ctx))
	for since, shares := range map[time.Duration]bool{time.Hour: false, -time.Hour: true} {
		sharers, err := (&ownership.Peers{MySQL: primary, Cache: keys, Since: time.Now().Add(since)}).Sharing(ctx, name)
		require.NoError(t, err)
		require.Equal(t, shares, len(sharers) > 0)
	}
	require.NoError(t, redis.Del(ctx, "unstale:deployments").Err())

	// Another deployment has the same keys, from the tables of another schema. A flush does not hide it.
	var theirs catalog.Catalog
	for _, m := range configured {
		theirs = append(theirs, &catalog.Model{Spec: m.Spec, Keys: m.Keys, MainTable: models.TableName{Schema: "other", Name: "t"}})
	}
	require.NoError(t, (&ownership.Peers{MySQL: primary, Cache: keys, Catalog: theirs, Deployment: "that"}).Renew(ctx))
	for _, c := range cases {
		require.Equal(t, c.shared, whose(ownership.Question{Model: configured.Named(c.model), Keys: []string{c.key}, RowsSince: time.Now()}), c.key)
		require.NoError(t, redis.Del(ctx, "unstale:deployments").Err())
	}
}

func TestProposedExceptionsHavePatternsThatSpareTheModelsKeys(t *testing.T) {
	m, err := catalog.FromKeyspace("user", models.Keyspace{Templates: []string{"user:{name}"}, Columns: []keys.Column{{Name: "name", Kind: keys.Text}}})
	require.NoError(t, err)
	others := []string{
		"user:next_id", "user:ann:lock", "user:bob:lock", "user:reset:1f", "user:reset:2e", "user:reset:3d",
		"user:session:0123456789abcdef", "user:sso:x", "user:sso:y",
	}
	require.Equal(t, []ownership.Proposal{
		{Entry: "user:reset:{*}", Keys: 3}, {Entry: "user:{*}:lock", Keys: 2}, {Entry: "user:next_id", Keys: 1},
		{Entry: "user:session:{*}", Keys: 1}, {Entry: "user:sso:x", Keys: 1}, {Entry: "user:sso:y", Keys: 1},
	}, ownership.ProposeExceptions(m, others, []string{"user:ann", "user:sso:carol"}))
}
