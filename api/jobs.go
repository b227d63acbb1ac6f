package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// Job is a job, with its page in the Temporal UI.
type Job struct {
	models.Job
	URL string `json:"url,omitempty"`
}

// TransformSchema implements huma.SchemaTransformer.
func (Job) TransformSchema(r huma.Registry, schema *huma.Schema) *huma.Schema {
	schema.Properties["kind"] = jobKind("").Schema(r)
	return schema
}

// jobKind is a models.JobKind whose schema lists the kinds.
type jobKind models.JobKind

// Schema implements huma.SchemaProvider.
func (jobKind) Schema(huma.Registry) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, kind := range slices.Sorted(maps.Keys(models.JobWorkflows)) {
		schema.Enum = append(schema.Enum, string(kind))
	}
	return schema
}

// JobOptions are what every job takes.
type JobOptions struct {
	RateLimit int    `json:"rate_limit,omitempty" minimum:"1" maximum:"100000000" doc:"Keys a second; jobs.rate_limit by default"`
	Reason    string `json:"reason,omitempty" maxLength:"200"`
}

// ModelRequest asks for a job on all of a model's keys.
type ModelRequest struct {
	Model string `json:"model"`
	JobOptions
}

// BackfillRequest asks for every row of a model to be cached.
type BackfillRequest struct {
	ModelRequest
	Evict  bool `json:"evict,omitempty" doc:"Go on when Redis is full, and let it evict other keys"`
	DryRun bool `json:"dry_run,omitempty" doc:"Only estimate the memory"`
}

// ReconcileRequest asks for a reconciliation.
type ReconcileRequest struct {
	ModelRequest
	DryRun      bool `json:"dry_run,omitempty" doc:"Report, and repair nothing"`
	SkipMissing bool `json:"skip_missing,omitempty" doc:"Do not look for rows whose keys are not cached"`
}

// RecomputeRequest asks for some or all of a model's keys to be computed again.
type RecomputeRequest struct {
	ModelRequest
	Keys []string `json:"keys,omitempty" maxItems:"1000"`
}

// RepairRequest names one key, or a few of any models.
type RepairRequest struct {
	Key  string   `json:"key,omitempty"`
	Keys []string `json:"keys,omitempty" maxItems:"1000"`
	JobOptions
}

// ReplayRequest asks for a part of the binlog to be applied again.
type ReplayRequest struct {
	From    string   `json:"from,omitempty" example:"2027-01-01T10:00:00Z" doc:"A time with its zone, an age such as 15m, or a position such as binlog.000042:1234"`
	To      string   `json:"to,omitempty" doc:"As from; now by default"`
	GTIDs   string   `json:"gtids,omitempty" maxLength:"65536" doc:"A GTID set, in place of from and to"`
	Models  []string `json:"models,omitempty" maxItems:"1000"`
	Tables  []string `json:"tables,omitempty" maxItems:"1000"`
	Tenants []string `json:"tenants,omitempty" maxItems:"1000"`
	DryRun  bool     `json:"dry_run,omitempty" doc:"Count and sample the keys, and write nothing"`
	JobOptions
}

type jobPath struct {
	ID string `path:"id" maxLength:"191"`
}

func (s *Server) jobRoutes(r routes) {
	startRoute(r, "replay", "/v1/replays", models.ReplayJob, "Apply a part of the binlog again", s.planReplay)
	startRoute(r, "backfill", "/v1/backfills", models.BackfillJob, "Cache every row of a model", s.planBackfill)
	startRoute(r, "reconcile", "/v1/reconciliations", models.ReconcileJob, "Compare Redis with MySQL, and repair what differs", s.planReconcile)
	startRoute(r, "recompute", "/v1/recomputes", models.RecomputeJob, "Compute some or all of a model's keys again", s.planRecompute)
	startRoute(r, "repair", "/v1/repairs", models.RepairJob, "Make a few keys right", s.planRepair)
	startRoute(r, "purge", "/v1/purges", models.PurgeJob, "Delete all of a model's keys", s.planModel)
	handle(r, "list-jobs", "GET /v1/jobs", 0, "List jobs", s.listJobs)
	handle(r, "get-job", "GET /v1/jobs/{id}", 0, "Where a job stands",
		func(ctx context.Context, in *jobPath) (Job, error) { return s.jobView(s.Jobs.Get(ctx, in.ID)) })
	handle(r, "pause-job", "POST /v1/jobs/{id}/pause", 0, "Pause a job",
		func(ctx context.Context, in *jobPath) (Job, error) { return s.jobView(s.Jobs.Pause(ctx, in.ID, true)) })
	handle(r, "resume-job", "POST /v1/jobs/{id}/resume", 0, "Resume a job",
		func(ctx context.Context, in *jobPath) (Job, error) { return s.jobView(s.Jobs.Pause(ctx, in.ID, false)) })
	handle(r, "cancel-job", "POST /v1/jobs/{id}/cancel", 0, "Cancel a job",
		func(ctx context.Context, in *jobPath) (Job, error) { return s.jobView(s.Jobs.Cancel(ctx, in.ID)) })
}

// startRoute registers the call that starts one kind of job.
func startRoute[Request any](r routes, id, path string, kind models.JobKind, summary string, plan func(context.Context, Request) (models.Task, error)) {
	handle(r, id, "POST "+path, http.StatusAccepted, summary, func(ctx context.Context, in *struct {
		Key  string `header:"Idempotency-Key" maxLength:"255" doc:"A repeat with the same key and body returns the first job"`
		Body Request
	}) (Job, error) {
		request, _ := json.Marshal(in.Body)
		return r.server.jobView(r.server.Jobs.Start(ctx, kind, jobs.Idempotency{Key: in.Key, Request: request}, func() (models.Task, error) {
			return plan(ctx, in.Body)
		}))
	})
}

func (s *Server) jobView(job models.Job, err error) (Job, error) {
	return Job{job, s.Temporal.Link(job.ID)}, err
}

func (s *Server) listJobs(ctx context.Context, in *struct {
	Kind   jobKind          `query:"kind"`
	Status models.JobStatus `query:"status" enum:"running,completed,failed,canceled"`
	Paging[string]
}) (List[Job], error) {
	rows, err := s.Jobs.List(ctx, store.JobFilter{Kind: models.JobKind(in.Kind), Status: in.Status, Before: in.Cursor}, in.Limit+1)
	list := listOf(rows, in.Limit, func(job models.Job) (Job, string) { return Job{job, s.Temporal.Link(job.ID)}, job.ID })
	list.Items = slices.DeleteFunc(list.Items, func(job Job) bool { return in.Status != "" && job.Status != in.Status }) // found just now to have ended
	return list, err
}

func (o JobOptions) task() models.Task { return models.Task{RateLimit: o.RateLimit, Reason: o.Reason} }

func (s *Server) planModel(_ context.Context, r ModelRequest) (models.Task, error) {
	task := r.task()
	m, err := s.model(r.Model)
	if err == nil {
		task.Model = m.Name
	}
	return task, err
}

// estimateTimeout bounds a backfill's estimate, which loads a few keys.
const estimateTimeout = 10 * time.Second

func (s *Server) planBackfill(ctx context.Context, r BackfillRequest) (models.Task, error) {
	task, err := s.planLoads(ctx, r.ModelRequest)
	if err != nil {
		return task, err
	}
	task.Evict = r.Evict
	task.DryRun = r.DryRun
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	estimate, err := s.Inspector.EstimateBackfill(ctx, task.Model)
	if err == nil {
		task.Memory = &estimate
	} else if r.DryRun { // the backfill itself is safe without it
		return task, fmt.Errorf("estimate the memory: %w", err)
	}
	return task, nil
}

// planLoads is planModel, for a job that loads values.
func (s *Server) planLoads(ctx context.Context, r ModelRequest) (models.Task, error) {
	task, err := s.planModel(ctx, r)
	if m := s.Catalog.Named(task.Model); err == nil && !m.Fills() {
		err = invalid("%s has strategy %s, so unstale has no values to load; purge it, and the application will fill it", m.Name, m.Strategy)
	}
	return task, err
}

func (s *Server) planReconcile(ctx context.Context, r ReconcileRequest) (models.Task, error) {
	task, err := s.planModel(ctx, r.ModelRequest)
	task.DryRun = r.DryRun
	task.SkipMissing = r.SkipMissing
	return task, err
}

func (s *Server) planRecompute(ctx context.Context, r RecomputeRequest) (models.Task, error) {
	task, err := s.planLoads(ctx, r.ModelRequest)
	if err != nil {
		return task, err
	}
	for _, key := range r.Keys {
		if m := s.Catalog.Named(task.Model); !m.Fits(key) {
			return task, invalid("%.200q is not a key of %s, whose keys are %q", key, m.Name, m.Key)
		}
	}
	task.Keys = r.Keys
	return task, s.checkKeys(ctx, r.Keys)
}

// checkKeys refuses keys that are not their models' own.
func (s *Server) checkKeys(ctx context.Context, keys []string) error {
	if err := checkSize("keys", keys); err != nil {
		return err
	}
	return s.Inspector.CheckOwned(ctx, keys)
}

// checkSize keeps a job's input small: Temporal stores it with each of its steps.
func checkSize(what string, texts []string) error {
	if size := len(strings.Join(texts, "")); size > 128<<10 {
		return invalid("the %s come to %d bytes; send at most 128 KiB at a time", what, size)
	}
	return nil
}

func (s *Server) planRepair(ctx context.Context, r RepairRequest) (models.Task, error) {
	task := r.task()
	task.Keys = r.Keys
	if r.Key != "" {
		task.Keys = append(task.Keys, r.Key)
	}
	if len(task.Keys) == 0 {
		return task, invalid(`name a key, as in {"key":"order:1024"}`)
	}
	for _, key := range task.Keys {
		if _, err := s.owner(key); err != nil {
			return task, err
		}
	}
	return task, s.checkKeys(ctx, task.Keys)
}

func (s *Server) planReplay(ctx context.Context, r ReplayRequest) (models.Task, error) {
	if s.NoBinlog {
		return models.Task{}, invalid("a replay reads the binlog, and sources.binlog is false; reconcile the models instead")
	}
	task := r.task()
	span, err := r.span()
	if err := cmp.Or(err, checkSize("tables and tenants", slices.Concat(r.Tables, r.Tenants))); err != nil {
		return task, err
	}
	selectors := []models.Selector{}
	for i, name := range r.Models {
		if r.Models[i], err = s.modelName(name); err != nil {
			return task, err
		}
	}
	for _, table := range r.Tables {
		selectors = append(selectors, models.Selector{Table: table})
	}
	if len(r.Tenants) > 0 {
		selectors = append(selectors, models.Selector{Tenant: r.Tenants[0]})
	}
	for _, selector := range selectors {
		if err := s.checkSelector(selector); err != nil {
			return task, err
		}
	}
	if len(r.Tenants) > 0 && len(r.Models) == 0 { // a model without a tenant_column is no tenant's
		for _, m := range s.Catalog {
			if m.TenantColumn != "" {
				r.Models = append(r.Models, m.Name)
			}
		}
	}
	if task.Replay, err = s.Jobs.Locate(ctx, span); err != nil {
		return task, err
	}
	task.DryRun = r.DryRun
	task.Replay.Models = r.Models
	task.Replay.Tables = r.Tables
	task.Replay.Tenants = r.Tenants
	return task, nil
}
