package client_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client"
	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/testenv"
)

var (
	ctx         = context.Background()
	script      = testenv.NewScript(func() int { return 1 })
	sharedRedis = sync.OnceValue(func() *testenv.Redis { return testenv.StartRedis(script) })
	prefixes    atomic.Int32
)

func TestMain(m *testing.M) { script.Exit(m.Run()) }

type user struct {
	Name    string `json:"name"`
	Version int64  `json:"version"`
}

type users = client.Cache[string, user]

// A fixture is a table in memory whose names ignore case, and the options of a cache in front of it.
type fixture struct {
	client.Options[string, user]
	t      *testing.T
	server *testenv.Redis
	rows   sync.Map
	gates  chan gate
}

// A gate stops one load after it has read its rows, until it is given the load's error.
type gate struct {
	reached chan struct{}
	open    chan error
}

func newFixture(t *testing.T, server *testenv.Redis) *fixture {
	f := &fixture{t: t, server: server, gates: make(chan gate, 1)}
	prefix := fmt.Sprintf("u%d:", prefixes.Add(1))
	f.Options = client.Options[string, user]{
		Tier: client.Seconds, Load: f.load, LoadTimeout: time.Minute,
		Key: func(name string) string { return prefix + name },
		ID:  func(u user) string { return u.Name }, Version: func(u user) int64 { return u.Version },
	}
	f.write("bob", 1)
	return f
}

// eachFormat runs a test for entries, and for an application's own format.
func eachFormat(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	for name, format := range map[string]*client.Format[user]{"entries": nil, "own": client.JSON[user]()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, sharedRedis())
			f.Format = format
			test(t, f)
		})
	}
}

func (f *fixture) write(name string, version int64) { f.rows.Store(name, user{name, version}) }

func (f *fixture) load(_ context.Context, names []string) (found []user, err error) {
	for _, name := range names {
		if u, exists := f.rows.Load(strings.ToLower(name)); exists {
			found = append(found, u.(user))
		}
	}
	select {
	case g := <-f.gates:
		close(g.reached)
		err = <-g.open
	default:
	}
	return found, err
}

func (f *fixture) cache() *users {
	f.t.Helper()
	c, err := client.New(f.server.Client, f.Options)
	require.NoError(f.t, err)
	return c
}

// service is the service's side of the protocol.
func (f *fixture) service() *cache.Cache { return cache.New(f.server.Client, time.Hour) }

// stall starts a read of bob, and returns once its load has the row. finish ends the load with an
// error or nil, and returns the read's result.
func (f *fixture) stall(c *users) (finish func(error) (user, error)) {
	g := gate{make(chan struct{}), make(chan error)}
	done := make(chan struct{})
	f.gates <- g
	var u user
	var err error
	go func() {
		defer close(done)
		u, err = c.Get(ctx, "bob")
	}()
	<-g.reached
	return func(fault error) (user, error) {
		g.open <- fault
		<-done
		return u, err
	}
}

func (f *fixture) requireBob(c *users, version int64) {
	f.t.Helper()
	u, err := c.Get(ctx, "bob")
	require.NoError(f.t, err)
	require.Equal(f.t, user{"bob", version}, u)
}

// holder is the key that holds bob's fence.
func (f *fixture) holder() string {
	if f.Format != nil {
		return cache.SideKey(f.Key("bob"))
	}
	return f.Key("bob")
}

// age sets the time in bob's fence back by decades.
func (f *fixture) age() {
	f.t.Helper()
	require.NoError(f.t, f.server.Client.SetRange(ctx, f.holder(), int64(len(`{"fence":"`)), "00").Err())
}
