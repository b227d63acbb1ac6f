package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unstale/unstale/internal/app"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/models"
)

func (s *session) serve() *cobra.Command {
	var names []string
	var level slog.Level
	var jsonLogs, dryRun bool
	cmd := command("serve", "Run the starter, the worker and the API", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		var roles []app.Role
		for _, role := range app.AllRoles {
			if i := slices.Index(names, string(role)); i >= 0 {
				roles = append(roles, role)
				names = slices.Delete(names, i, i+1)
			}
		}
		if len(names) > 0 || len(roles) == 0 {
			return fmt.Errorf("--role takes some of %v, each once", app.AllRoles)
		}
		options := &slog.HandlerOptions{Level: level}
		log := slog.New(slog.NewTextHandler(s.err, options))
		if jsonLogs {
			log = slog.New(slog.NewJSONHandler(s.err, options))
		}
		if dryRun {
			return s.dryRun(ctx, log)
		}
		return s.connected(ctx, log, func(servers *app.Servers) error {
			service := servers.Prepare(ctx, roles, log)
			if err := s.report(servers.Config, servers.Problems); err != nil {
				return err
			}
			return service.Run(ctx)
		})
	})
	cmd.Flags().StringSliceVar(&names, "role", []string{"starter", "worker", "api"}, "the parts to run")
	cmd.Flags().TextVar(&level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	cmd.Flags().BoolVar(&jsonLogs, "log-json", false, "log JSON lines")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the keys that each commit would touch, and write nothing")
	return cmd
}

func (s *session) doctor() *cobra.Command {
	return command("doctor", "Check the config and the servers, and say how to mend each problem", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return s.connected(ctx, slog.New(slog.DiscardHandler), func(servers *app.Servers) error {
			servers.Examine(ctx)
			if err := s.report(servers.Config, servers.Problems); err != nil {
				return err
			}
			s.table("MODEL\tSTRATEGY\tTABLE\tKEY\tTTL", func(row func(...any)) {
				for _, m := range servers.Catalog {
					row(m.Name, m.Strategy, m.MainTable, m.Key, m.TTL)
				}
			})
			s.printf("\nMySQL, Redis and Temporal are ready.\n")
			return nil
		})
	})
}

// connected reads the config and, if that is sound, connects to its servers.
func (s *session) connected(ctx context.Context, log *slog.Logger, use func(*app.Servers) error) error {
	c, problems := config.Load(s.configFile)
	if err := s.report(c, problems); err != nil {
		return err
	}
	servers := app.Connect(ctx, c, log)
	defer servers.Close()
	return use(servers)
}

// report prints every problem, and fails if any is fatal.
func (s *session) report(c *config.Config, problems models.Problems) error {
	fatal := 0
	for _, p := range problems {
		label := "warning"
		if !p.Warning {
			label = "error"
			fatal++
		}
		_, _ = fmt.Fprintf(s.err, "%s: %s\n", label, c.Describe(p))
	}
	switch fatal {
	case 0:
		return nil
	case 1:
		return errors.New("1 problem to mend")
	default:
		return fmt.Errorf("%d problems to mend", fatal)
	}
}
