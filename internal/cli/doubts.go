package cli

import (
	"context"
	"net/url"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

func (s *session) doubts() *cobra.Command {
	path := func(model string) string { return "/v1/models/" + url.PathEscape(model) + "/doubts" }
	var cursor string
	cmd := s.onModel("doubts MODEL", "List the keys that a sweep has left in doubt; delete or keep them", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return run(ctx, s, get(path(args[0]), "cursor", cursor), func(page api.List[api.Doubt]) {
			for _, doubt := range page.Items {
				s.printf("%s\n", cell(doubt.Key))
			}
			s.printNext(page.Next)
		})
	})
	cmd.Flags().StringVar(&cursor, "cursor", "", "go on from the page before")
	cmd.Example = "  unstale doubts user\n  unstale doubts keep user user:next_id --pattern 'user:{*}:lock'\n  unstale doubts delete user"
	for _, verb := range []struct{ name, short, done string }{
		{"delete", "Delete these keys in doubt, or all", "Deleted"},
		{"keep", "Record that these keys in doubt, or all, are the application's", "Kept"},
		{"reopen", "Undo keep: put these kept keys, or all, in doubt again", "Reopened"},
	} {
		var selector models.DoubtSelector
		sub := s.onModel(verb.name+" MODEL [KEY...]", verb.short, cobra.MinimumNArgs(1), func(ctx context.Context, args []string) error {
			selector.Keys = args[1:]
			settled, err := show(ctx, s, post(path(args[0])+"/"+verb.name, selector), func(settled models.Settled) {
				s.printf("%s %s; %d left in doubt.\n", verb.done, english.Plural(settled.Keys, "key", ""), settled.Left)
				if settled.Unrecorded > 0 {
					s.printf("Only %d keys are remembered, so the next sweep will list %d again; add a pattern to the model's except.\n", store.MaxKeptKeys, settled.Unrecorded)
				}
			})
			if err == nil && !selector.All() && settled.Keys == 0 {
				return finding("there is no key to " + verb.name + " among those; for a pattern, use --pattern")
			}
			return err
		})
		sub.Flags().StringArrayVar(&selector.Patterns, "pattern", nil, "also keys that match this, with one {*} for any text; can be repeated")
		cmd.AddCommand(sub)
	}
	return cmd
}
