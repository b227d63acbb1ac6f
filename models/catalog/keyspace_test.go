package catalog

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

func sampleModel(t require.TestingT, name string, templates ...string) *Model {
	m := &Model{Spec: Spec{Name: name, Key: templates, Strategy: Invalidate}}
	for _, key := range templates {
		template, err := keys.NewTemplate(key, false, (&Table{Columns: []keys.Column{{Name: "s", Kind: keys.Text}}}).Column)
		require.NoError(t, err)
		m.Keys = append(m.Keys, template)
	}
	return m
}

func TestAConstantKeyComesBeforeATemplate(t *testing.T) {
	options := sampleModel(t, "options", "wp:{s}", "wp:all")
	count := sampleModel(t, "count", "wp:count")
	var problems models.Problems
	Catalog{options, count}.SeparateKeyspaces(&problems)
	require.Empty(t, problems)
	template, _, _ := options.Template("wp:all")
	require.True(t, template.IsConstant())
	require.Same(t, count, Catalog{options, count}.Fitting("wp:count"))

	Catalog{count, sampleModel(t, "again", "wp:count")}.SeparateKeyspaces(&problems)
	require.True(t, problems.Fatal())
}

func TestExceptionsAreCheckedAndOutliveTheConfig(t *testing.T) {
	for except, want := range map[string]string{
		"user:*:lock": "bare *", "user:{name}": "write {*}", "user:{*}": "every key", "{*}": "every key", "usr:online": "no effect",
		"user:online ": "space", "user:online, user:next_id": "as a list",
	} {
		m := sampleModel(t, "user", "user:{s}")
		problems := models.Problems{}
		m.Except = []string{except}
		m.BindExceptions(&problems)
		require.Contains(t, problems[0].Message, want)
	}
	m := sampleModel(t, "user", "user:{s}")
	problems := models.Problems{}
	m.Except = []string{"user:{*}:lock", ExceptionOf("user:{a}"), ExceptionOf("user:a*b")}
	m.BindExceptions(&problems)
	require.Empty(t, problems)
	recorded, err := FromKeyspace("user", m.Keyspace())
	require.NoError(t, err)
	keys := []string{"user:ann", "user:ann:lock", "user:{a}", "user:a*b"}
	require.Equal(t, keys[1:], slices.DeleteFunc(slices.Clone(keys), recorded.Fits))
}
