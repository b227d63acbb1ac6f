package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/models"
)

func (s *session) selectorFlags(cmd *cobra.Command, selector *models.Selector) {
	s.modelFlag(cmd, &selector.Model, "only this model")
	cmd.Flags().StringVar(&selector.Table, "table", "", "only changes to this table")
	cmd.Flags().StringVar(&selector.Tenant, "tenant", "", "only this tenant's changes")
}

func (s *session) adding(use, short string, r *api.SwitchRequest) *cobra.Command {
	cmd := command(use, short, cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return run(ctx, s, post("/v1/switches", r), s.printSwitch)
	})
	s.selectorFlags(cmd, &r.Selector)
	cmd.Flags().TextVar(&r.For, "for", models.Duration(0), "end it by itself after this long")
	cmd.Flags().StringVar(&r.Until, "until", "", "or at this time")
	cmd.Flags().StringVar(&r.Reason, "reason", "", "recorded with the switch")
	_ = cmd.MarkFlagRequired("reason")
	return cmd
}

func (s *session) pause() *cobra.Command {
	return s.adding("pause", "Hold back the changes of a model, table or tenant, or of all", &api.SwitchRequest{Setting: models.Setting{Paused: true}})
}

func (s *session) override() *cobra.Command {
	r := &api.SwitchRequest{}
	cmd := s.adding("override", "Set another TTL or rate limit for a model, table or tenant", r)
	cmd.Flags().TextVar(&r.TTL, "ttl", models.Duration(0), "the TTL of keys written from now on")
	cmd.Flags().IntVar(&r.RateLimit, "rate", 0, "keys a second")
	cmd.MarkFlagsOneRequired("ttl", "rate")
	return cmd
}

func ending(id, reason string) request {
	r := get("", "reason", reason)
	r.call = "DELETE /v1/switches/" + url.PathEscape(id)
	return r
}

func (s *session) resume() *cobra.Command {
	var selector models.Selector
	var reason string
	cmd := command("resume", "End the pause with the same --model, --table and --tenant, and catch up", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		inForce, err := call[api.List[models.Switch]](ctx, s, get("/v1/switches", "limit", "1000"))
		if err != nil {
			return err
		}
		var ended []models.Switch
		for _, sw := range inForce.Items {
			if sw.Paused && strings.EqualFold(sw.Model, selector.Model) && strings.EqualFold(sw.Table, selector.Table) && sw.Tenant == selector.Tenant {
				if sw, err = call[models.Switch](ctx, s, ending(fmt.Sprint(sw.ID), reason)); err != nil {
					return err
				}
				ended = append(ended, sw)
			}
		}
		if len(ended) == 0 {
			return errors.New("no switch pauses " + selector.String() + "; give the same --model, --table and --tenant as the pause, which unstale switches shows")
		}
		present(s, ended, s.printSwitches)
		return nil
	})
	s.selectorFlags(cmd, &selector)
	cmd.Flags().StringVar(&reason, "reason", "resumed", "recorded with the switch")
	return cmd
}

func (s *session) switches() *cobra.Command {
	cmd := listing(s, "switches", "List pauses and overrides; end one", "/v1/switches", s.printSwitches, "all", "those that have ended too")
	var reason string
	end := command("end ID", "End a switch", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return run(ctx, s, ending(args[0], reason), s.printSwitch)
	})
	end.Flags().StringVar(&reason, "reason", "", "recorded with the switch")
	cmd.AddCommand(end)
	return cmd
}

func (s *session) printSwitch(sw models.Switch) { s.printSwitches([]models.Switch{sw}) }

func (s *session) printSwitches(switches []models.Switch) {
	s.table("ID\tFOR\tPAUSED\tTTL\tRATE\tSINCE\tEXPIRES\tENDED\tREASON", func(row func(...any)) {
		for _, sw := range switches {
			row(sw.ID, sw.Selector, when(sw.Paused, "yes"), sw.TTL, when(sw.RateLimit > 0, fmt.Sprint(sw.RateLimit)), sw.CreatedAt, sw.ExpiresAt, sw.EndedAt, sw.Reason+when(sw.EndReason != "", "; "+sw.EndReason))
		}
	})
}
