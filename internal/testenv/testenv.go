// Package testenv starts real MySQL, Redis, Temporal and unstale processes on free loopback ports,
// for the tests, the benchmarks and the demo. A missing server is a failure, never a skip.
package testenv

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/internal/wait"
)

// T is a test, or a Script.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// Check ends the test or script if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually polls until try returns nil, and fails with its last error after a minute.
func Eventually(t T, try func() error) {
	t.Helper()
	Within(t, time.Minute, try)
}

// Within is Eventually, with its own limit.
func Within(t T, limit time.Duration, try func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for range wait.Backoff(context.Background(), time.Millisecond, 100*time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", limit, err)
		}
	}
}

// Root is the repository's folder.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "scripts", "fetch")); err == nil {
			break
		}
	}
	return dir
})

// Program finds a program that scripts/fetch has installed under a name.
func Program(t T, fetched, name string) string {
	t.Helper()
	path := filepath.Join(Root(), ".servers", fetched, "bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run scripts/fetch %s", err, fetched)
	}
	return path
}

// FreePort finds a port on loopback.
func FreePort(t T) int {
	t.Helper()
	port, err := process.Port(0)
	Check(t, err)
	return port
}

// A server is a process that can be stopped and started again, on the same port and data.
type server struct {
	*process.Child
	Port int
	Dir  string

	t     T
	start func() (*process.Child, error)
	ready func(context.Context) error
}

func (s *server) init(t T) {
	s.t = t
	s.Port = FreePort(t)
	s.Dir = t.TempDir()
	t.Cleanup(func() {
		if s.Child != nil {
			s.Kill()
		}
	})
}

// Address is host:port.
func (s *server) Address() string { return process.Loopback(s.Port) }

// Start starts the server, and returns when it answers.
func (s *server) Start() {
	s.t.Helper()
	child, err := s.start()
	Check(s.t, err)
	s.Child = child
	Check(s.t, child.Await(context.Background(), s.ready))
}

// Script stands in for a test in a program. A failure or a signal cleans up, and exits.
type Script struct {
	mu       sync.Mutex
	cleanups []func()
}

// NewScript returns a script that exits with a code when it is interrupted.
func NewScript(interrupted func() int) *Script {
	s := &Script{}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		s.Exit(interrupted())
	}()
	return s
}

// Helper implements T.
func (*Script) Helper() {}

// Fatalf implements T.
func (s *Script) Fatalf(format string, args ...any) {
	s.mu.Lock() // while it exits, what is still running fails too, and says nothing
	fmt.Fprintf(os.Stderr, "FAILED: "+format+"\n", args...)
	s.mu.Unlock()
	s.Exit(1)
}

// Cleanup implements T.
func (s *Script) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// TempDir implements T.
func (s *Script) TempDir() string {
	dir, err := os.MkdirTemp("", "unstale-")
	Check(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Scope runs do, and then the cleanups that it added.
func (s *Script) Scope(do func()) {
	s.mu.Lock()
	outer := len(s.cleanups)
	s.mu.Unlock()
	do()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unwind(outer)
}

func (s *Script) unwind(keep int) {
	for _, cleanup := range slices.Backward(s.cleanups[keep:]) {
		cleanup()
	}
	s.cleanups = s.cleanups[:keep]
}

// Exit cleans up, and ends the program.
func (s *Script) Exit(code int) {
	s.mu.Lock()
	s.unwind(0)
	os.Exit(code)
}
