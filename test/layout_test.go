package test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheImportGraph(t *testing.T) {
	t.Parallel()
	const own = "github.com/unstale/unstale/"
	drivers := []string{"go-redis", "go-mysql", "go-sql-driver", "gorm.io", "gin-gonic"}
	for pkg, forbidden := range map[string][]string{
		"models":     append(drivers, "go.temporal.io", own+"internal"),
		"workflows":  append(drivers, own+"internal", own+"activities", own+"starter"),
		"activities": {own + "starter", own + "workflows", own + "api"},
		"starter":    {own + "activities", own + "workflows", own + "api"},
		"client":     {"go.temporal.io", "gin-gonic", "go-mysql", "gorm.io"},
	} {
		imports, err := exec.Command("go", "list", "-deps", own+pkg).Output()
		require.NoError(t, err, pkg)
		for _, name := range forbidden {
			require.False(t, strings.Contains(string(imports), name), "%s imports %s", pkg, name)
		}
	}
}
