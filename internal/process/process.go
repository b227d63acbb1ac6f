// Package process runs servers as children that do not outlive their parent.
package process

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// Child is a running process.
type Child struct {
	Cmd  *exec.Cmd
	Log  string // the file that has its output
	done chan struct{}
}

// Start runs a command, and appends its output to a file.
func Start(log, name string, args ...string) (*Child, error) {
	return StartCommand(log, exec.Command(name, args...))
}

// StartCommand is Start, for a command that has been prepared.
func StartCommand(log string, cmd *exec.Cmd) (*Child, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	c := &Child{Cmd: cmd, Log: log, done: make(chan struct{})}
	started := make(chan error)
	// In a group of its own it misses the terminal's Ctrl-C, and can be stopped last.
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.SysProcAttr = dieWithParent(&syscall.SysProcAttr{Setpgid: true})
	go func() {
		defer close(c.done)
		runtime.LockOSThread() // Linux ties the child to the thread that started it
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // its state is in cmd.ProcessState
		}
	}()
	return c, <-started
}

// Done is closed once the process has exited.
func (c *Child) Done() <-chan struct{} { return c.done }

// Signal sends a signal, if the process is still there.
func (c *Child) Signal(signal syscall.Signal) { _ = c.Cmd.Process.Signal(signal) }

// Kill ends the process at once.
func (c *Child) Kill() {
	c.Signal(syscall.SIGKILL)
	<-c.done
}

// Stop asks the process to end, and kills it if that takes more than 20 seconds.
func (c *Child) Stop() {
	c.Signal(syscall.SIGTERM)
	select {
	case <-c.done:
	case <-time.After(20 * time.Second):
		c.Kill()
	}
}

// Await returns once ready does, or the process has exited, or two minutes have passed.
func (c *Child) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-c.done:
			return fmt.Errorf("it ended with %s; its log ends with:\n%s", c.Cmd.ProcessState, c.Tail())
		case <-ctx.Done():
			return fmt.Errorf("%w: %w; see %s", ctx.Err(), err, c.Log)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Tail returns the end of the log.
func (c *Child) Tail() string {
	text, _ := os.ReadFile(c.Log)
	return string(text[max(len(text)-4000, 0):])
}

// Loopback is the address of a port on this machine.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// reserved has a UDP socket for each TCP port that Port has found. While a server is not listening,
// that is what keeps its port from being found again, by this process or another.
var reserved sync.Map

// Port checks that a port on loopback is free or, given zero, finds one. It looks below the range
// that the kernel gives to outgoing connections, so that a server can restart on its port.
func Port(port int) (int, error) {
	if port != 0 {
		return port, checkFree(port)
	}
	var err error
	for range 100 {
		port = 12000 + rand.IntN(20000)
		var reservation net.PacketConn
		if reservation, err = net.ListenPacket("udp", Loopback(port)); err != nil {
			continue
		}
		reserved.Store(port, reservation)
		if err = checkFree(port); err == nil {
			return port, nil
		}
	}
	return 0, err
}

func checkFree(port int) error {
	listener, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}
