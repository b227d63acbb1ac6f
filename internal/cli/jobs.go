package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/models"
)

// listing returns a command that prints a page of a list; "list" under it does the same. Each of
// filters is a flag and a query parameter, followed by its usage.
func listing[T any](s *session, use, short, path string, print func([]T), filters ...string) *cobra.Command {
	filters = append(filters, "limit", "how many to show (default 50)", "cursor", "go on from the page before")
	values := make([]string, len(filters))
	list := func(use string) *cobra.Command {
		cmd := command(use, short, cobra.NoArgs, func(ctx context.Context, _ []string) error {
			return run(ctx, s, get(path, values...), func(page api.List[T]) {
				print(page.Items)
				s.printNext(page.Next)
			})
		})
		for i := 0; i < len(filters); i += 2 {
			values[i] = filters[i]
			cmd.Flags().StringVar(&values[i+1], filters[i], "", filters[i+1])
			if filters[i] == "all" {
				cmd.Flags().Lookup("all").NoOptDefVal = "true"
			}
		}
		return cmd
	}
	cmd := list(use)
	cmd.AddCommand(list("list"))
	return cmd
}

func (s *session) jobs() *cobra.Command {
	cmd := listing(s, "jobs", "List jobs; get, pause, resume or cancel one", "/v1/jobs", s.printJobs,
		"kind", "only jobs of this kind", "status", "running, completed, failed or canceled")
	for _, verb := range []struct{ name, call, short string }{
		{"get", "GET /v1/jobs/%s", "Show where a job stands"},
		{"pause", "POST /v1/jobs/%s/pause", "Pause a job"},
		{"resume", "POST /v1/jobs/%s/resume", "Resume a job"},
		{"cancel", "POST /v1/jobs/%s/cancel", "Cancel a job"},
	} {
		sub := s.starting(verb.name+" ID", verb.short, cobra.ExactArgs(1), nil, func(args []string) request {
			return request{call: fmt.Sprintf(verb.call, url.PathEscape(args[0]))}
		})
		sub.ValidArgsFunction = s.completeJobs
		cmd.AddCommand(sub)
	}
	return cmd
}

func (s *session) completeJobs(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	page, _ := call[api.List[api.Job]](cmd.Context(), s, get("/v1/jobs"))
	for _, job := range page.Items {
		ids = append(ids, job.ID)
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func statusOf(job api.Job) string { return string(job.Status) + when(job.Paused, " (paused)") }

func (s *session) printJobs(jobs []api.Job) {
	s.table("ID\tMODEL\tSTATUS\tDONE\tKEYS\tSTARTED\tNOTE", func(row func(...any)) {
		for _, job := range jobs {
			row(job.ID, job.Task.Model, statusOf(job), fmt.Sprintf("%.0f%%", job.Progress.Percent), job.Progress.Keys, job.CreatedAt, cmp.Or(job.Error, job.Task.Reason))
		}
	})
}

func (s *session) printJob(job api.Job) {
	p := job.Progress
	d := job.Progress.Drift
	s.table("", func(row func(...any)) {
		row("Job", job.ID)
		row("Status", statusOf(job)+when(job.Task.DryRun, ", dry run")+when(job.Status == models.Running, fmt.Sprintf(", %.0f%%", p.Percent)))
		row("Error", job.Error)
		row("Transactions", when(p.Transactions > 0, fmt.Sprint(p.Transactions)))
		row("Keys", fmt.Sprintf("%d handled, %d published, %d deleted", p.Keys, p.Published, p.Deleted))
		row("Memory", describeMemory(job.Task))
		row("In doubt", when(p.InDoubt > 0, fmt.Sprintf("%d keys were left alone, because nothing shows that they are the model's; unstale doctor shows such keys", p.InDoubt)))
		row("Not filled", when(p.Skipped > 0, fmt.Sprintf("%d absent keys, because of fill: cached or because Redis is near its maxmemory", p.Skipped)))
		row("Dead letters", when(p.DeadLetters > 0, fmt.Sprintf("%d: %s", p.DeadLetters, p.Cause)))
		row("Drift", when(job.Kind.MeasuresDrift(), fmt.Sprintf("%d stale (%d by version), %d orphaned, %d missing; %d could not be compared", d.Stale, d.Version, d.Orphaned, d.Missing, d.Unverified)))
		row("No row", when(d.NoRow > 0, fmt.Sprintf("%d of those have no row, and %s", d.NoRow, cmp.Or(when(job.Task.DryRun, "a real run deletes them"), "are deleted"))))
		row("Workflow", job.URL)
		for _, sweep := range p.Sweeps {
			row("Sweep", sweep)
		}
		for _, f := range p.Samples {
			row("  "+cmp.Or(string(f.Verdict), "key"), f.Key)
		}
	})
}

// describeMemory words what a backfill needs of Redis, if that is known.
func describeMemory(task models.Task) string {
	m := task.Memory
	if m == nil {
		return ""
	}
	text := fmt.Sprintf("about %s for %s keys, if none is cached yet", humanize.IBytes(uint64(m.Bytes)), humanize.Comma(m.Keys))
	if m.Spare == nil {
		return text + "; Redis has no maxmemory"
	}
	text += fmt.Sprintf("; Redis can spare %s", humanize.IBytes(uint64(*m.Spare)))
	return text + when(m.Bytes > *m.Spare, cmp.Or(when(task.Evict, ", and will evict other keys"), ", so it will stop early"))
}

func (s *session) letters() *cobra.Command {
	cmd := listing(s, "dead-letters", "List dead letters; retry or ignore them", "/v1/dead-letters", s.printLetters,
		"model", "only this model's", "status", "open (default), resolved, ignored or all")
	var all api.LettersRequest
	var every bool
	selected := func(verb string, args []string) request {
		if len(args) == 1 {
			return request{call: "POST /v1/dead-letters/" + url.PathEscape(args[0]) + "/" + verb}
		}
		return post("/v1/dead-letters/"+verb, all)
	}
	oneOrAll := func(_ *cobra.Command, args []string) error {
		if many := every || all.Model != ""; len(args) > 1 || many == (len(args) == 1) {
			return errors.New("give one ID, or --all, or --model")
		}
		return nil
	}
	retry := s.starting("retry [ID]", "Retry one dead letter, or all that are open", oneOrAll, nil, func(args []string) request { return selected("retry", args) })
	ignore := command("ignore [ID]", "Close one dead letter unmended, or all that are open", oneOrAll, func(ctx context.Context, args []string) error {
		return run(ctx, s, selected("ignore", args), func(answer api.Ignored) { s.printf("Ignored %d.\n", answer.Ignored) })
	})
	for _, sub := range []*cobra.Command{retry, ignore} {
		sub.ValidArgsFunction = cobra.NoFileCompletions
		sub.Flags().BoolVar(&every, "all", false, "all open dead letters")
		s.modelFlag(sub, &all.Model, "all of this model's")
		cmd.AddCommand(sub)
	}
	return cmd
}

func (s *session) printLetters(letters []api.DeadLetter) {
	s.table("ID\tMODEL\tKEY\tSTATUS\tATTEMPTS\tLAST\tCAUSE", func(row func(...any)) {
		for _, l := range letters {
			row(l.ID, l.Model, cmp.Or(l.Key, "(all further keys)"), l.Status, l.Attempts, l.LastAt, l.Cause)
		}
	})
}
