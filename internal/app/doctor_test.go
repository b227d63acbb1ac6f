package app

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

func userModel(t *testing.T) *catalog.Model {
	table := catalog.Table{Columns: []keys.Column{{Name: "name", Kind: keys.Text}}}
	template, err := keys.NewTemplate("user:{name}", false, table.Column)
	require.NoError(t, err)
	return &catalog.Model{Spec: catalog.Spec{Name: "user", Strategy: catalog.Invalidate}, Keys: []*keys.Template{template}}
}

func TestATemplateThatFitsNoSampledKeyIsAWarning(t *testing.T) {
	s := &Servers{Catalog: catalog.Catalog{userModel(t)}}
	s.checkTemplates(nil)
	s.checkTemplates([]string{"order:1", "user:ann"})
	require.Empty(t, s.Problems)
	s.checkTemplates([]string{"users:ann"})
	requireProblem(t, s, "models.user.key.0", `"user:{name}" matches none of the 1 keys`)
	require.False(t, s.Problems.Fatal())
}

func TestAdviceKeepsTheExceptionsThatAreSet(t *testing.T) {
	m := userModel(t)
	m.Except = []string{"user:count"}
	advice := adviseExceptions(m, []string{"user:online"}, []string{"user:ann"})
	require.Contains(t, advice, `set except: ["user:count", "user:online"]`)
	require.NotContains(t, advice, "still leaves")
}

func TestAdviceCountsTheKeysThatItLeavesOut(t *testing.T) {
	var unknown []string
	for letter := range rune(shownEntries + 2) {
		unknown = append(unknown, "user:"+string('a'+letter))
	}
	require.Contains(t, adviseExceptions(userModel(t), unknown, []string{"user:zoe"}), "that still leaves 2,")
}
