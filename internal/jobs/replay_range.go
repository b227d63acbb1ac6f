package jobs

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
)

// Range is a part of the binlog as a user gave it: a start, and perhaps an end, each as a time or
// a position; or a set of GTIDs.
type Range struct {
	FromTime, ToTime time.Time
	From, To         *models.Position
	GTIDs            string
}

// Locate turns a range into positions. It reads one event from each of a few files.
func (j *Jobs) Locate(ctx context.Context, r Range) (*models.Replay, error) {
	end, err := j.MySQL.End(ctx)
	if err != nil {
		return nil, err
	}
	files, err := j.MySQL.LogFiles(ctx)
	if err != nil {
		return nil, err
	}
	earliest, err := binlog.Created(ctx, j.MySQL, files[0].Name)
	if err != nil {
		return nil, err
	}
	purged := func(what string) error {
		return models.Invalid(fmt.Sprintf("%s is not in the binlog, whose earliest time is %s (%s); replay from there, or reconcile the models", what, earliest.Format(time.RFC3339), files[0].Name))
	}
	replay := &models.Replay{End: end, From: r.FromTime, To: r.ToTime}
	for _, p := range []*models.Position{r.From, r.To} {
		if p != nil && !slices.ContainsFunc(files, func(f mysql.LogFile) bool { return f.Name == p.File && p.Offset <= f.Size }) {
			return nil, purged(p.String())
		}
	}
	if r.To != nil {
		replay.End.File, replay.End.Offset = r.To.File, r.To.Offset
	}
	switch {
	case r.GTIDs != "":
		replay.Start.GTIDs, err = j.allBut(ctx, r.GTIDs, purged)
	case r.From != nil:
		replay.Start = *r.From
	case r.FromTime.Before(earliest) && !isFirst(files[0].Name):
		err = purged(r.FromTime.UTC().Format(time.RFC3339))
	default: // a file's time is cut to the second, so one begun in that second may lack its start
		after := sort.Search(len(files), func(i int) bool {
			created, failed := binlog.Created(ctx, j.MySQL, files[i].Name)
			return failed != nil || !created.Before(r.FromTime.Add(-time.Second))
		})
		replay.Start = models.Position{File: files[max(after-1, 0)].Name, Offset: 4}
	}
	return replay, err
}

// isFirst reports whether a file is the first that its server ever wrote.
func isFirst(file string) bool { return len(file) > 7 && file[len(file)-7:] == ".000001" }

// allBut returns the GTIDs that a reader must claim to have, to be sent just the wanted ones.
func (j *Jobs) allBut(ctx context.Context, wanted string, purged func(string) error) (string, error) {
	if !j.MySQL.Server().GTIDs {
		return "", models.Invalid("this server has no GTIDs; give a time or a position")
	}
	executed, gone, err := j.MySQL.Executed(ctx)
	if err != nil {
		return "", err
	}
	all, err := j.MySQL.SubtractGTIDs(ctx, wanted, "")
	if mysql.Permanent(err) {
		return "", models.Invalid(fmt.Sprintf("%.100q is not a GTID set; write it as UUID:1-100", wanted))
	}
	left, _ := j.MySQL.SubtractGTIDs(ctx, wanted, gone)
	unknown, _ := j.MySQL.SubtractGTIDs(ctx, wanted, executed)
	others, err := j.MySQL.SubtractGTIDs(ctx, executed, wanted)
	switch {
	case err != nil:
		return "", err
	case unknown == all:
		return "", models.Invalid("this server has run none of " + all + "; it has " + executed)
	case left != all:
		return "", purged("a part of " + all)
	}
	return others, nil
}
