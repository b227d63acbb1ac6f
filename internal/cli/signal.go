package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unstale/unstale/internal/envelope"
	"github.com/unstale/unstale/models"
)

func (s *session) signal() *cobra.Command {
	cmd := command("signal [JSON]", "Say that rows have changed; without an argument, read the changes from stdin", cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
		var from io.Reader = os.Stdin
		if len(args) > 0 {
			from = strings.NewReader(args[0])
		}
		body, err := io.ReadAll(io.LimitReader(from, envelope.MaxBytes+1))
		if err != nil {
			return err
		}
		return run(ctx, s, request{call: "POST /v1/changes", body: body}, func(r models.Receipt) {
			s.printf("%d accepted (%d waiting for a version), %d duplicates, %d ignored\n", r.Accepted, r.Waiting, len(r.Duplicates), r.Ignored)
			for _, model := range r.Unkeyed {
				s.printf("%s could not be keyed, and is swept\n", model)
			}
			for _, note := range r.Notes {
				s.printf("%s\n", note)
			}
		})
	})
	cmd.Example = `  unstale signal '{"table":"orders","row":{"id":1024}}'`
	return cmd
}
