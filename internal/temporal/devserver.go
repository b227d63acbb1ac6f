package temporal

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/internal/wait"
)

// DevServer is Temporal's own single-process server, with its UI, on loopback.
type DevServer struct {
	Address, UI string

	// Args are those of the temporal command.
	Args []string

	binary, dir, namespace string
}

// FindBinary finds the temporal command: where the config says, on the PATH, or among the servers
// that make has fetched beside this executable.
func FindBinary(configured config.Path) (string, error) {
	candidates := []string{string(configured)}
	if self, _ := os.Executable(); configured == "" {
		candidates = []string{"temporal", filepath.Join(filepath.Dir(self), "..", ".servers", "default", "bin", "temporal")}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no temporal.address, and no %s command to run a dev server with; set the address, or install the Temporal CLI (https://docs.temporal.io/cli, or brew install temporal)", candidates[0])
}

// NewDevServer prepares a server whose data and log are in dir.
func NewDevServer(settings config.Dev, dir, namespace string) (*DevServer, error) {
	binary, err := FindBinary(settings.Binary)
	if err != nil {
		return nil, err
	}
	port, err := process.Port(settings.Port)
	if err != nil {
		return nil, fmt.Errorf("temporal.dev.port: %w", err)
	}
	uiPort, err := process.Port(settings.UIPort)
	if err != nil {
		return nil, fmt.Errorf("temporal.dev.ui_port: %w", err)
	}
	d := &DevServer{Address: process.Loopback(port), UI: "http://" + process.Loopback(uiPort), binary: binary, dir: dir, namespace: namespace}
	d.Args = []string{
		"server", "start-dev", "--ip", "127.0.0.1", "--port", strconv.Itoa(port), "--ui-port", strconv.Itoa(uiPort),
		"--db-filename", filepath.Join(dir, "temporal.db"), "--namespace", namespace, "--log-level", "error",
		// These more than double its rate. A power cut may lose its last workflows, which the
		// checkpoint has then not passed.
		"--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL",
		"--dynamic-config-value", "history.hostLevelCacheMaxSize=500",
	}
	for _, a := range attributes {
		d.Args = append(d.Args, "--search-attribute", a[0]+"="+a[1])
	}
	return d, nil
}

func (d *DevServer) logFile() string { return filepath.Join(d.dir, "temporal.log") }

// Start runs the server once, and returns when it answers.
func (d *DevServer) Start(ctx context.Context) (*process.Child, error) {
	child, err := process.Start(d.logFile(), d.binary, d.Args...)
	if err != nil {
		return nil, fmt.Errorf("start the Temporal dev server: %w", err)
	}
	if err := child.Await(ctx, d.configure); err != nil {
		child.Kill()
		return nil, fmt.Errorf("start the Temporal dev server: %w", err)
	}
	return child, nil
}

// configure sets the shortest retention that Temporal takes: a day of workflows would be tens of
// gigabytes.
func (d *DevServer) configure(ctx context.Context) error {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", d.Address) // gRPC would back off for a second
	if err != nil {
		return err
	}
	_ = conn.Close()
	options, _ := Options(config.Temporal{}, slog.New(slog.DiscardHandler))
	c, err := Dial(ctx, client.Options{HostPort: d.Address, Namespace: d.namespace, Logger: options.Logger})
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.WorkflowService().UpdateNamespace(ctx, &workflowservice.UpdateNamespaceRequest{
		Namespace: d.namespace, Config: &namespace.NamespaceConfig{WorkflowExecutionRetentionTtl: durationpb.New(time.Hour)},
	})
	return err
}

// Supervise starts the server again whenever it exits, and stops it when ctx ends.
func (d *DevServer) Supervise(ctx context.Context, child *process.Child, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			child.Stop()
			return
		case <-child.Done():
		}
		log.Error("the Temporal dev server has exited, and is being started again", "log", d.logFile())
		child = d.restart(ctx, log)
		if child == nil {
			return
		}
	}
}

// restart tries to start the server until it runs. It returns nil if ctx ends first.
func (d *DevServer) restart(ctx context.Context, log *slog.Logger) *process.Child {
	for range wait.Backoff(ctx, time.Second, time.Second) {
		child, err := d.Start(ctx)
		if err == nil || ctx.Err() != nil {
			return child
		}
		log.Error("the Temporal dev server does not start", "error", err)
	}
	return nil
}
