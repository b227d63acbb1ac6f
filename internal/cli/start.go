package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// starting returns a command that starts a job. build makes its request once options are parsed.
func (s *session) starting(use, short string, args cobra.PositionalArgs, options *api.JobOptions, build func(args []string) request) *cobra.Command {
	var waits bool
	var key string
	cmd := s.onModel(use, short, args, func(ctx context.Context, args []string) error {
		r := build(args)
		if key != "" {
			r.header = http.Header{"Idempotency-Key": {key}}
		}
		return s.follow(ctx, r, waits)
	})
	cmd.Flags().BoolVarP(&waits, "wait", "w", false, "show progress, and exit when the job ends")
	if options != nil {
		cmd.Flags().IntVar(&options.RateLimit, "rate", 0, "keys a second (default jobs.rate_limit)")
		cmd.Flags().StringVar(&options.Reason, "reason", "", "recorded with the job")
		cmd.Flags().StringVar(&key, "idempotency-key", "", "a repeat with this key starts no second job")
	}
	return cmd
}

func (s *session) replay() *cobra.Command {
	var r api.ReplayRequest
	cmd := s.starting("replay", "Apply a part of the binlog again", cobra.NoArgs, &r.JobOptions, func([]string) request { return post("/v1/replays", r) })
	cmd.Example = "  unstale replay --from 15m --wait\n  unstale replay --from 2027-01-01T10:00:00Z --to binlog.000042:1234 --model order --dry-run"
	flags := cmd.Flags()
	flags.StringVar(&r.From, "from", "", "an age such as 15m, a time with its zone, or a position")
	flags.StringVar(&r.To, "to", "", "as --from (default now)")
	flags.StringVar(&r.GTIDs, "gtids", "", "a GTID set, in place of --from and --to")
	flags.StringSliceVar(&r.Models, "model", nil, "only these models")
	flags.StringSliceVar(&r.Tables, "table", nil, "only changes to these tables")
	flags.StringArrayVar(&r.Tenants, "tenant", nil, "only this tenant's changes; can be repeated")
	flags.BoolVar(&r.DryRun, "dry-run", false, "count and sample the keys, and write nothing")
	cmd.MarkFlagsOneRequired("from", "gtids")
	_ = cmd.RegisterFlagCompletionFunc("model", s.completeModels)
	return cmd
}

func (s *session) backfill() *cobra.Command {
	var r api.BackfillRequest
	cmd := s.starting("backfill MODEL", "Cache every row of a model", cobra.ExactArgs(1), &r.JobOptions, func(args []string) request {
		r.Model = args[0]
		return post("/v1/backfills", r)
	})
	cmd.Flags().BoolVar(&r.Evict, "evict", false, "go on when Redis is full, and let it evict other keys")
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "only estimate the memory")
	return cmd
}

func (s *session) purge() *cobra.Command {
	var r api.ModelRequest
	return s.starting("purge MODEL", "Delete all of a model's keys", cobra.ExactArgs(1), &r.JobOptions, func(args []string) request {
		r.Model = args[0]
		return post("/v1/purges", r)
	})
}

func (s *session) reconcile() *cobra.Command {
	var r api.ReconcileRequest
	cmd := s.starting("reconcile MODEL", "Compare Redis with MySQL, and repair what differs", cobra.ExactArgs(1), &r.JobOptions, func(args []string) request {
		r.Model = args[0]
		return post("/v1/reconciliations", r)
	})
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "repair nothing; with --wait, exit 3 if a key is stale or orphaned")
	cmd.Flags().BoolVar(&r.SkipMissing, "skip-missing", false, "do not look for rows whose keys are not cached")
	return cmd
}

func (s *session) recompute() *cobra.Command {
	var r api.RecomputeRequest
	return s.starting("recompute MODEL [KEY...]", "Compute some or all of a model's keys again", cobra.MinimumNArgs(1), &r.JobOptions, func(args []string) request {
		r.Model = args[0]
		r.Keys = args[1:]
		return post("/v1/recomputes", r)
	})
}

func (s *session) repair() *cobra.Command {
	var r api.RepairRequest
	cmd := s.starting("repair KEY...", "Make a few keys right", cobra.MinimumNArgs(1), &r.JobOptions, func(args []string) request {
		r.Keys = args
		return post("/v1/repairs", r)
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return cmd
}

// follow makes a call that answers with a job, and prints it: at once, or when it has ended.
func (s *session) follow(ctx context.Context, r request, waits bool) error {
	job, err := call[api.Job](ctx, s, r)
	waits = waits || job.Task.OnlyEstimates()
	if err == nil && waits {
		if job.Task.Memory != nil && !job.Task.DryRun {
			_, _ = fmt.Fprintln(s.err, "It adds", describeMemory(job.Task))
		}
		job, err = s.await(ctx, job)
	}
	if err != nil {
		return err
	}
	present(s, job, s.printJob)
	switch p := job.Progress; {
	case job.Status == models.Failed, waits && job.Status == models.Canceled:
		return fmt.Errorf("the job ended as %s", job.Status)
	case job.Status == models.Completed && p.DeadLetters > 0:
		return finding(fmt.Sprintf("%d keys could only be deleted; see unstale dead-letters", p.DeadLetters))
	case job.Status == models.Completed && job.Task.DryRun && p.Drift.Stale+p.Drift.Orphaned > 0:
		return finding("keys differ from MySQL; run it without --dry-run to repair them")
	default:
		return nil
	}
}

// await polls a job, with a bar on a terminal. It waits out a restart of the service.
func (s *session) await(ctx context.Context, job api.Job) (api.Job, error) {
	if job.Status != models.Running {
		return job, nil
	}
	var label atomic.Pointer[string]
	label.Store(new(""))
	bars := mpb.New(mpb.WithOutput(s.err), mpb.WithWidth(40))
	bar := bars.AddBar(1001, mpb.PrependDecorators(decor.Name(string(job.Kind)+" ")), mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *label.Load() })))
	defer bars.Wait()
	defer bar.Abort(true)
	answered := time.Now()
	for range wait.Backoff(ctx, 20*time.Millisecond, 500*time.Millisecond) {
		latest, err := call[api.Job](ctx, s, get("/v1/jobs/"+url.PathEscape(job.ID)))
		if err == nil {
			job = latest
			answered = time.Now()
		} else if errors.As(err, new(refusal)) || time.Since(answered) > time.Minute {
			return job, err
		}
		if job.Status != models.Running {
			return job, nil
		}
		bar.SetCurrent(int64(10 * job.Progress.Percent))
		label.Store(new(fmt.Sprintf("%.0f%%  %d keys  %s", job.Progress.Percent, job.Progress.Keys, when(job.Paused, "paused")+when(job.Error != "", "retrying"))))
	}
	return job, errors.New("stopped waiting; the job goes on, as " + job.ID)
}
