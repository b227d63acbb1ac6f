package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const ownPath = "github.com/unstale/unstale/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err, args)
	return strings.Fields(string(output))
}

func TestPackagesDependOnlyOnWhatTheirJobNeeds(t *testing.T) {
	t.Parallel()
	const temporal = "go.temporal.io"
	drivers := []string{"go-redis", "go-mysql", "go-sql-driver", "gorm.io", "gin-gonic"}
	pure := append(slices.Clone(drivers), temporal)
	for pkg, forbidden := range map[string][]string{
		"models":            append(slices.Clone(pure), ownPath+"internal", ownPath+"models/catalog"),
		"models/catalog":    append(slices.Clone(pure), ownPath+"internal"),
		"workflows":         append(slices.Clone(drivers), ownPath+"internal", ownPath+"activities", ownPath+"starter"),
		"activities":        {ownPath + "starter", ownPath + "workflows", ownPath + "api"},
		"starter":           {ownPath + "activities", ownPath + "workflows", ownPath + "api", ownPath + "internal/jobs"},
		"starter/batcher":   append(slices.Clone(pure), ownPath+"starter/dispatch", ownPath+"starter/watermark"),
		"starter/watermark": append(slices.Clone(pure), ownPath+"starter/batcher", ownPath+"models"),
		"starter/dispatch":  append(slices.Clone(drivers), ownPath+"starter/feed", ownPath+"starter/launcher", ownPath+"starter/watermark"),
		"starter/feed":      {ownPath + "starter/dispatch", ownPath + "starter/launcher"},
		"internal/store":    {temporal, "go-redis", ownPath + "starter"},
		"client":            {temporal, "gin-gonic", "go-mysql", "gorm.io"},
	} {
		for _, dependency := range goList(t, "-deps", ownPath+pkg) {
			for _, name := range forbidden {
				require.NotContains(t, dependency, name, "%s depends on it", pkg)
			}
		}
	}
}

func TestTheLeafPackagesNeedOnlyTheStandardLibrary(t *testing.T) {
	t.Parallel()
	const others = "{{if not .Standard}}{{.ImportPath}}{{end}}"
	require.Equal(t, []string{ownPath + "internal/wait", ownPath + "starter/pending"}, goList(t, "-deps", "-f", others, ownPath+"starter/pending"))
	require.Equal(t, []string{ownPath + "client/shared/keys"}, goList(t, "-deps", "-f", others, ownPath+"client/shared/keys"))
}

// Their counters are registered beside Temporal's, so only their own imports are looked at.
func TestRefreshingAndAuditingKnowNothingOfTemporal(t *testing.T) {
	t.Parallel()
	for _, imported := range goList(t, "-f", `{{join .Imports " "}}`, ownPath+"internal/refresh", ownPath+"internal/audit") {
		require.NotContains(t, imported, "temporal")
	}
}
