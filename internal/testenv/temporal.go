package testenv

import (
	"context"
	"log/slog"

	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/internal/temporal"
)

// Temporal is a dev server, set up as serve sets up its own.
type Temporal struct {
	server
	UI     string
	Client client.Client
}

// StartTemporal starts an empty server.
func StartTemporal(t T, args ...string) *Temporal {
	t.Helper()
	s := &Temporal{}
	s.init(t)
	dev, err := temporal.NewDevServer(config.Dev{Binary: config.Path(Program(t, "default", "temporal")), Port: s.Port}, s.Dir, client.DefaultNamespace)
	Check(t, err)
	dev.Args = append(dev.Args, args...)
	s.start = func() (*process.Child, error) { return dev.Start(context.Background()) }
	s.ready = func(context.Context) error { return nil }
	s.Start()
	s.UI = dev.UI
	s.Client = DialTemporal(t, s.Address())
	return s
}

// DialTemporal connects to the default namespace.
func DialTemporal(t T, address string) client.Client {
	t.Helper()
	options, err := temporal.Options(config.Temporal{Address: address}, slog.New(slog.DiscardHandler))
	Check(t, err)
	c, err := temporal.Dial(context.Background(), options)
	Check(t, err)
	t.Cleanup(c.Close)
	return c
}
