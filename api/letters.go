package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// DeadLetter is a dead letter, with its workflow's page in the Temporal UI.
type DeadLetter struct {
	models.DeadLetter
	URL string `json:"url,omitempty"`
}

// LettersRequest selects the open dead letters of one model or, if empty, of all.
type LettersRequest struct {
	Model string `json:"model,omitempty"`
}

// Ignored is the answer to ignoring dead letters.
type Ignored struct {
	Ignored int64 `json:"ignored"`
}

type numberPath struct {
	ID uint64 `path:"id" minimum:"1"`
}

func (s *Server) letterRoutes(r routes) {
	handle(r, "list-dead-letters", "GET /v1/dead-letters", 0, "List dead letters", s.listLetters)
	letterRoutes(r, "retry", http.StatusAccepted, "Retry", func(ctx context.Context, f store.LetterFilter) (Job, error) {
		return s.jobView(s.Jobs.Start(ctx, models.RetryJob, jobs.Idempotency{}, func() (models.Task, error) {
			return models.Task{Model: f.Model, DeadLetter: f.ID}, nil
		}))
	})
	letterRoutes(r, "ignore", 0, "Close, unmended,", func(ctx context.Context, f store.LetterFilter) (Ignored, error) {
		n, err := s.Store.IgnoreLetters(ctx, f)
		return Ignored{n}, err
	})
}

// letterRoutes registers an action on one dead letter, and on all.
func letterRoutes[Out any](r routes, verb string, status int, summary string, act func(context.Context, store.LetterFilter) (Out, error)) {
	handle(r, verb+"-dead-letter", "POST /v1/dead-letters/{id}/"+verb, status, summary+" one dead letter", func(ctx context.Context, in *numberPath) (out Out, err error) {
		f := store.LetterFilter{ID: in.ID}
		if found, err := r.server.Store.Letters(ctx, f, 1); err != nil || len(found) == 0 {
			return out, cmp.Or(err, fmt.Errorf("dead letter %d: %w", in.ID, store.ErrNotFound))
		}
		return act(ctx, f)
	})
	handle(r, verb+"-dead-letters", "POST /v1/dead-letters/"+verb, status, summary+" all open dead letters", func(ctx context.Context, in *struct{ Body *LettersRequest }) (out Out, err error) {
		model, err := r.server.modelName(cmp.Or(in.Body, &LettersRequest{}).Model)
		if err != nil {
			return out, err
		}
		return act(ctx, store.LetterFilter{Model: model})
	})
}

func (s *Server) letterView(l models.DeadLetter) (DeadLetter, string) {
	return DeadLetter{l, s.Temporal.Link(l.WorkflowID)}, strconv.FormatUint(l.ID, 10)
}

func (s *Server) listLetters(ctx context.Context, in *struct {
	Model  string              `query:"model"`
	Status models.LetterStatus `query:"status" enum:"open,resolved,ignored,all" default:"open"`
	Paging[uint64]
}) (list List[DeadLetter], err error) {
	f := store.LetterFilter{Status: in.Status, Before: in.Cursor}
	if f.Model, err = s.modelName(in.Model); err != nil {
		return list, err
	}
	if in.Status == "all" {
		f.Status = ""
	}
	rows, err := s.Store.Letters(ctx, f, in.Limit+1)
	return listOf(rows, in.Limit, s.letterView), err
}
