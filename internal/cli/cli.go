// Package cli is the unstale command. Data goes to stdout, and diagnostics to stderr.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/unstale/unstale/internal/app"
)

// The exit codes.
const (
	exitFailed = 1 // the command could not do what was asked
	exitUsage  = 2
	exitFound  = 3 // it could, and what it found is bad: an unhealthy service, a wrong key, drift
)

// A finding is the error of a command that worked and has bad news.
type finding string

func (f finding) Error() string { return string(f) }

// A session is one run of the command.
type session struct {
	out, err   io.Writer
	configFile string
	url        string
	json       bool
}

// Run runs the command, and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	s := &session{out: stdout, err: stderr}
	understood := false
	root := s.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		understood = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "unstale:", err)
	switch {
	case !understood:
		_, _ = fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	case errors.As(err, new(finding)):
		return exitFound
	default:
		return exitFailed
	}
}

func (s *session) root() *cobra.Command {
	root := &cobra.Command{
		Use: "unstale", Short: "Keep Redis caches consistent with MySQL", SilenceUsage: true, SilenceErrors: true, Version: app.Version(),
		Long: "unstale keeps Redis caches consistent with MySQL.\n\nExit codes: 0 done; 1 failed; 2 bad usage; 3 done, and found something wrong.",
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&s.configFile, "config", "c", cmp.Or(os.Getenv("UNSTALE_CONFIG"), "unstale.yaml"), "the config file; also $UNSTALE_CONFIG")
	flags.StringVar(&s.url, "url", os.Getenv("UNSTALE_URL"), "the API's address, if not the config's; also $UNSTALE_URL, with the token in $UNSTALE_TOKEN")
	flags.BoolVar(&s.json, "json", false, "print the API's answer as JSON")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Run:", s.initialize(), s.doctor(), s.serve())
	group("Look:", s.status(), s.sync(), s.explain(), s.pending())
	group("Mend:", s.signal(), s.repair(), s.replay(), s.reconcile(), s.backfill(), s.recompute(), s.purge(), s.jobs(), s.letters(), s.doubts())
	group("Steer:", s.pause(), s.resume(), s.override(), s.switches())
	root.AddCommand(command("version", "Print the build", cobra.NoArgs, func(context.Context, []string) error {
		s.printf("unstale %s, %s, %s/%s\n", app.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return nil
	}))
	return root
}

func command(use, short string, args cobra.PositionalArgs, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(cmd *cobra.Command, given []string) error {
			err := args(cmd, given)
			if err != nil && len(given) == 1 && cmd.Flags().Lookup("model") != nil && !cmd.HasSubCommands() {
				return fmt.Errorf("%w; for a model, write --model %s", err, given[0])
			} else if err != nil {
				return fmt.Errorf("%w; the form is %s", err, cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}
