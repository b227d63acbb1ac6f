package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

func doubtsPath(model string) string { return "/v1/models/" + url.PathEscape(model) + "/doubts" }

func (s *session) doubts() *cobra.Command {
	cmd := s.listDoubts("doubts MODEL", "List the keys that a sweep has left in doubt; keep or delete them")
	cmd.Example = "  unstale doubts user\n  unstale doubts keep user user:next_id --pattern 'user:{*}:lock'\n  unstale doubts delete user --all"
	cmd.AddCommand(
		s.listDoubts("list MODEL", "List the keys that a sweep has left in doubt"),
		s.settleDoubts("keep", "Kept", "Record that keys in doubt are the application's"),
		s.settleDoubts("delete", "Deleted", "Delete keys in doubt"),
		s.settleDoubts("reopen", "Reopened", "Undo keep: put keys in doubt again or, under owns: all, have them deleted"),
	)
	return cmd
}

func (s *session) listDoubts(use, short string) *cobra.Command {
	oneModel := func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New("give one model, or keep, delete or reopen and then a model; unstale status shows which have keys in doubt")
		}
		return nil
	}
	var cursor string
	var kept bool
	cmd := s.onModel(use, short, oneModel, func(ctx context.Context, args []string) error {
		return run(ctx, s, get(doubtsPath(args[0]), "cursor", cursor, "kept", strconv.FormatBool(kept)), func(page api.List[api.Doubt]) {
			for _, doubt := range page.Items {
				s.printf("%s\n", cell(doubt.Key))
			}
			if len(page.Items) == 0 && kept {
				_, _ = fmt.Fprintln(s.err, "No key has been kept.")
			} else if len(page.Items) == 0 {
				_, _ = fmt.Fprintln(s.err, "No sweep has left a key in doubt.")
			}
			s.printNext(page.Next)
		})
	})
	cmd.Flags().StringVar(&cursor, "cursor", "", "go on from the page before")
	cmd.Flags().BoolVar(&kept, "kept", false, "list the keys that were kept instead")
	return cmd
}

func (s *session) settleDoubts(verb, done, short string) *cobra.Command {
	var selector models.DoubtSelector
	someOrAll := func(_ *cobra.Command, args []string) error {
		if named := len(args) > 1 || len(selector.Patterns) > 0; len(args) == 0 || named == selector.All {
			return errors.New("give a model, and then keys or --pattern, or else --all")
		}
		return nil
	}
	cmd := s.onModel(verb+" MODEL [KEY...]", short, someOrAll, func(ctx context.Context, args []string) error {
		selector.Keys = args[1:]
		settled, err := show(ctx, s, post(doubtsPath(args[0])+"/"+verb, selector), func(settled models.Settled) {
			s.printf("%s %s; %d left in doubt.\n", done, english.Plural(settled.Keys, "key", ""), settled.Left)
			if settled.Unrecorded > 0 {
				s.printf("Only %d keys are remembered, so the next sweep will list %d again; add a pattern to the model's except.\n", store.MaxKeptKeys, settled.Unrecorded)
			}
		})
		if err == nil && len(settled.Unmatched) > 0 {
			return finding(fmt.Sprintf("there is no key to %s for %q; check the spelling and, for a pattern, use --pattern", verb, settled.Unmatched))
		}
		return err
	})
	cmd.Flags().BoolVar(&selector.All, "all", false, "every such key")
	cmd.Flags().StringArrayVar(&selector.Patterns, "pattern", nil, "also keys that match this, with one {*} for any text; can be repeated")
	return cmd
}
