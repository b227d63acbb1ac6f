package cli

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/unstale/unstale/internal/app"
	"github.com/unstale/unstale/internal/config"
)

func (s *session) dryRun(ctx context.Context, log *slog.Logger) error {
	c, problems := config.Load(s.configFile)
	if err := s.report(c, problems); err != nil {
		return err
	}
	servers := app.Observe(ctx, c)
	defer servers.Close()
	if err := s.report(c, servers.Problems); err != nil {
		return err
	}
	return servers.Preview(ctx, log, func(t app.Touch) {
		if s.json {
			_ = json.NewEncoder(s.out).Encode(t)
			return
		}
		s.printf("%s  %s  %s  %s  %s%s\n", cell(t.Time), t.Position, t.Model, t.Action, cell(t.Key), when(len(t.Members) > 0, "  members: "+cell(t.Members)))
	})
}
