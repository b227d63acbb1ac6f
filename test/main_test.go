// Package test runs unstale as a user does, on real servers.
package test

import (
	"context"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/unstale/unstale/internal/testenv"
)

var (
	ctx    = context.Background()
	script = testenv.NewScript(func() int { return 1 })

	// Tests share these unless they need to break them. Each has its own database, user, Redis and
	// task queue.
	sharedMySQL    = sync.OnceValue(func() *testenv.MySQL { return testenv.StartMySQL(script, testenv.UsualGTIDs()) })
	sharedTemporal = sync.OnceValue(func() *testenv.Temporal { return testenv.StartTemporal(script) })
	binary         = sync.OnceValue(func() string {
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			return testenv.Build(script, "-race")
		}
		return testenv.Build(script)
	})
	databases atomic.Int32
)

func TestMain(m *testing.M) { script.Exit(m.Run()) }
