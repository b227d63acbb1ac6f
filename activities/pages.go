package activities

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// The phases of jobs, each named for where its keys come from.
const (
	replicasPhase = "replicas" // none: it waits for them
	claimsPhase   = "claims"   // none: it voids the claims in side keys
	redisPhase    = "redis"
	mysqlPhase    = "mysql"
	keysPhase     = "keys"
	lettersPhase  = "dead letters"
	binlogPhase   = "binlog"
)

// pageTime is how long the search for a page may take, so that progress is saved and a pause heard.
const pageTime = time.Second

// A cursor is where a job stands.
type cursor struct {
	Phase   int              `json:"phase"`
	Scan    cache.Cursor     `json:"scan,omitzero"`
	Walk    mysql.Walk       `json:"walk,omitzero"`
	Log     *models.Position `json:"log,omitempty"`
	Barrier *models.Barrier  `json:"barrier,omitempty"`
	Count   int64            `json:"count,omitempty"` // keys so far, or the last dead letter's id
	Total   int64            `json:"total,omitempty"`
}

// A pager finds one page of a job.
type pager struct {
	*Activities
	job   models.Job
	task  models.Task
	model *catalog.Model // nil for a job that spans models
	size  int
	cursor
	page    models.Page
	inDoubt []string // the keys that the search for this page has left alone
}

func phasesOf(job models.Job, m *catalog.Model) (phases []string) {
	switch task := job.Task; {
	case job.Kind == models.ReplayJob:
		return []string{binlogPhase}
	case job.Kind == models.RetryJob:
		return []string{lettersPhase}
	case len(task.Keys) > 0:
		return []string{keysPhase}
	case job.Kind == models.BackfillJob && task.DryRun: // it only estimates, which was done before it began
		return []string{keysPhase}
	case job.Kind == models.BackfillJob:
		return []string{mysqlPhase}
	case job.Kind == models.SweepJob || job.Kind == models.PurgeJob:
		if task.Late {
			phases = append(phases, replicasPhase)
		}
		if m.ClaimsInSideKey() {
			phases = append(phases, claimsPhase)
		}
		return append(phases, redisPhase)
	case m.FillsAbsent() && !task.SkipMissing:
		return []string{redisPhase, mysqlPhase}
	default:
		return []string{redisPhase}
	}
}

// NextPage finds the next keys of a job.
func (a *Activities) NextPage(ctx context.Context, run models.JobRun) (page models.Page, err error) {
	defer heartbeat(ctx)()
	defer func() { err = refusal(err, models.Progress{}) }()
	p := &pager{Activities: a, job: run.Job, task: run.Job.Task, size: min(run.Job.Task.RateLimit, models.MaxPageKeys)}
	if run.Cursor == nil {
		a.MySQL.Forget()
	} else if err := json.Unmarshal(run.Cursor, &p.cursor); err != nil {
		return page, err
	}
	// A worker that had not heard of a changed model yet would call keys of the old shape fresh.
	if err := a.Store.Reload(ctx); err != nil {
		return page, err
	}
	if p.model, err = a.modelOf(p.task); err != nil {
		return page, err
	}
	if err := a.Store.SaveProgress(ctx, run.Job); err != nil {
		return page, err
	}
	if run.Cursor == nil && run.Job.Kind == models.SweepJob && p.task.Retired == nil {
		if err := a.ReviewKept(ctx, p.model, run.Job.CreatedAt); err != nil {
			return page, err
		}
	}
	phases := phasesOf(run.Job, p.model)
	p.page.Progress.Phase = phases[min(p.Phase, len(phases)-1)]
	done, err := map[string]func(context.Context) (bool, error){
		replicasPhase: p.awaitReplicas, claimsPhase: p.fromSides, redisPhase: p.fromRedis, mysqlPhase: p.fromMySQL,
		keysPhase: p.fromTask, lettersPhase: p.fromLetters, binlogPhase: p.fromBinlog,
	}[p.page.Progress.Phase](ctx)
	if err != nil {
		return page, err
	}
	p.page.Progress.InDoubt = len(p.inDoubt)
	share := min(float64(p.Count)/float64(max(p.Total, 1)), 0.99)
	p.page.Progress.Percent = float64(int(1000*(float64(p.Phase)+share)/float64(len(phases)))) / 10
	if done {
		p.cursor = cursor{Phase: p.Phase + 1}
	}
	p.page.Last = p.Phase >= len(phases)
	p.page.Cursor, err = json.Marshal(p.cursor)
	return p.page, err
}

// refusal ends a job on a fault that would only recur.
func refusal(err error, done models.Progress) error {
	if mysql.Permanent(err) {
		return temporal.NewNonRetryableApplicationError(err.Error(), models.RefusedError, nil, done)
	}
	return err
}

func (a *Activities) modelOf(task models.Task) (*catalog.Model, error) {
	switch _, running := a.Store.Snapshot().Fingerprints[task.Model]; {
	case task.Retired != nil:
		return a.retiredModel(task)
	case task.Model == "":
		return nil, nil
	case a.Current(task.Model) != nil:
		return a.Catalog.Named(task.Model), nil
	case running:
		return nil, fmt.Errorf("this worker's config of %s differs from the reader's", task.Model)
	default:
		return nil, mysql.Fault("the model " + task.Model + " has left the config")
	}
}

// fits reports whether the page has room for more keys.
func (p *pager) fits(keys []string) bool {
	return len(keys) < p.size && (len(keys) == 0 || len(keys)*len(keys[0]) < 640<<10)
}

// offer makes the page. Keys beyond a payload's size are handled here and now.
func (p *pager) offer(ctx context.Context, batch models.Batch) error {
	parts := batch.Split(batch.Len())
	for i, part := range parts {
		if p.page.Batch = part; i < len(parts)-1 {
			if err := p.handleNow(ctx, part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pager) handleNow(ctx context.Context, batch models.Batch) error {
	progress, err := p.HandlePage(ctx, p.job.Work(p.page.Progress.Phase, batch))
	p.page.Progress.Add(progress)
	return err
}

func (p *pager) awaitReplicas(ctx context.Context) (bool, error) {
	if p.Barrier == nil {
		barrier, err := p.MySQL.Barrier(ctx)
		p.Barrier = &barrier
		return false, err
	}
	if err := p.AwaitReplicas(ctx, *p.Barrier); err != nil {
		return false, err
	}
	return true, wait.Sleep(ctx, p.model.SecondDelete.Std())
}

// scan visits keys until visit has enough, time is up, or the scan ends on the shards it began on.
func (p *pager) scan(ctx context.Context, glob string, visit func([]string) (more bool, err error)) (bool, error) {
	if p.Total == 0 {
		size, err := p.Cache.Size(ctx)
		if err != nil {
			return false, err
		}
		p.Total = size
	}
	start := time.Now()
	scan := refresh.Scan{Glob: glob, Step: min(max(p.size, 10), refresh.ScanStep), Unlimited: p.task.RateLimit >= refresh.ScanRate}
	reached, err := p.Refresher.Scan(ctx, p.cursor.Scan, scan, func(keys []string) (bool, error) {
		more, err := visit(keys)
		return more && time.Since(start) < pageTime, err
	})
	p.cursor.Scan = reached
	p.Count = reached.Seen
	return reached.Done, err
}

func (p *pager) fromSides(ctx context.Context) (bool, error) {
	return p.scan(ctx, cache.SideGlob(refresh.PrefixOf(p.model)), func(sides []string) (bool, error) {
		return true, p.EndLoads(ctx, p.model, p.withoutSuccessors(cache.SideKeyOwners(sides)), p.job.CreatedAt)
	})
}

// withoutSuccessors drops, from the keys of a retired template, those that a current one names.
func (p *pager) withoutSuccessors(keys []string) []string {
	return slices.DeleteFunc(keys, func(key string) bool { return p.task.Retired != nil && p.Catalog.Fitting(key) != nil })
}

// owned returns those of keys that are a model's, and counts those in doubt.
func (p *pager) owned(ctx context.Context, m *catalog.Model, keys []string) ([]string, error) {
	answer, err := p.Owners.Classify(ctx, ownership.Question{Model: m, Keys: keys, Scanning: len(p.task.Keys) == 0, RowsSince: p.job.CreatedAt})
	if err != nil {
		return nil, err
	}
	present, err := p.Cache.Present(ctx, answer.InDoubt)
	p.inDoubt = append(p.inDoubt, present...)
	return answer.Owned, err
}

func (p *pager) fromRedis(ctx context.Context) (bool, error) {
	var keys []string
	done, err := p.scan(ctx, cache.KeyGlob(refresh.PrefixOf(p.model)), func(found []string) (bool, error) {
		found, err := p.owned(ctx, p.model, p.withoutSuccessors(found))
		keys = append(keys, found...)
		return p.fits(keys) && p.fits(p.inDoubt), err
	})
	if err == nil && p.job.Kind == models.SweepJob {
		err = p.Store.AddDoubts(ctx, p.job, p.inDoubt)
	}
	if err == nil && done {
		err = p.Cache.BroadcastAll(ctx) // a process may hold a key that Redis no longer does
	}
	if err != nil {
		return false, err
	}
	return done, p.offer(ctx, refresh.BatchOf(p.model, keys))
}

func (p *pager) fromMySQL(ctx context.Context) (bool, error) {
	if p.Total == 0 {
		rows, err := p.MySQL.Estimate(ctx, p.model)
		if err != nil {
			return false, err
		}
		p.Total = int64(rows * len(p.model.Keys))
	}
	var keys []string
	for start := time.Now(); !p.Walk.Done && p.fits(keys) && time.Since(start) < pageTime; {
		found, err := p.MySQL.Next(ctx, p.model, &p.Walk, min(p.size-len(keys), 5*refresh.ChunkKeys))
		if err != nil {
			return false, err
		}
		keys = append(keys, slices.DeleteFunc(found, p.model.Excepts)...)
	}
	p.Count += int64(len(keys))
	return p.Walk.Done, p.offer(ctx, refresh.BatchOf(p.model, keys))
}

func (p *pager) fromTask(ctx context.Context) (bool, error) {
	dirty, rest := models.Dirty{}, p.task.Keys[p.Count:]
	rest = rest[:min(len(rest), p.size)]
	for m, keys := range p.Catalog.ByModel(rest) {
		owned, err := p.owned(ctx, m, keys)
		if err != nil {
			return false, err
		}
		dirty.In(models.Scope{Model: m.Name}).AddTargets(models.TargetsOf(owned))
	}
	p.Count, p.Total = p.Count+int64(len(rest)), int64(len(p.task.Keys))
	return p.Count == p.Total, p.offer(ctx, p.Catalog.Batch(dirty, models.Origin{}))
}

func (p *pager) fromLetters(ctx context.Context) (bool, error) {
	filter := store.LetterFilter{ID: p.task.DeadLetter, Model: p.task.Model, Status: models.Open, Before: uint64(p.Count)}
	if filter.ID != 0 {
		filter.Status = "" // an ignored one too
	}
	letters, err := p.Store.Letters(ctx, filter, min(p.size, refresh.ChunkKeys))
	if err != nil {
		return false, err
	}
	dirty := models.Dirty{}
	for _, letter := range letters {
		if p.Count = int64(letter.ID); letter.Key != "" {
			dirty.In(models.Scope{Model: letter.Model}).Add(letter.Key, "")
		}
	}
	p.Total = 1 << 62 // ids say nothing of how far it has come
	return len(letters) < min(p.size, refresh.ChunkKeys), p.offer(ctx, p.Catalog.Batch(dirty, models.Origin{}))
}

// retiredModel returns the keyspace that a sweep is to clear, if the state says so too.
func (a *Activities) retiredModel(task models.Task) (*catalog.Model, error) {
	for _, sweep := range a.Store.Snapshot().Sweeps {
		if sweep.Retired != nil && sweep.Model == task.Model && slices.Equal(sweep.Retired.Templates, task.Retired.Templates) {
			return catalog.FromKeyspace(task.Model, *sweep.Retired)
		}
	}
	return nil, mysql.Fault("the state records no such retired keyspace")
}
