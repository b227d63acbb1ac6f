package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// snapshotWait is how long MariaDB's snapshot position is polled. A commit that takes longer to
// show is rare, and is waited for by a write.
const snapshotWait = time.Second

// awaitSnapshot waits, without writing, until MariaDB shows all that is in its log. It returns false
// if it cannot tell.
//
// binlog_snapshot_position is the end of the last commit that shows, except just after the log has
// moved to a new file. It then runs ahead, until the server logs that the old files are fully
// committed. That checkpoint event moves it too, so it is believed only beyond there.
func (s *Primary) awaitSnapshot(ctx context.Context, p *pools) (bool, error) {
	end, err := s.End(ctx)
	if err != nil {
		return false, err
	}
	believedFrom, found, err := p.checkpoint.find(ctx, p, end)
	if err != nil || !found {
		return false, err
	}
	polling, cancel := context.WithTimeout(ctx, snapshotWait)
	defer cancel()
	for range wait.Backoff(polling, 100*time.Microsecond, 20*time.Millisecond) {
		rows, err := p.show(ctx, "SHOW STATUS LIKE 'binlog_snapshot_%'")
		if err != nil || len(rows) != 2 {
			return false, err
		}
		offset, _ := strconv.ParseUint(rows[1][1], 10, 64)
		if rows[0][1] != end.File || offset == end.Offset && offset < believedFrom {
			return false, nil
		}
		if offset >= max(end.Offset, believedFrom) {
			return true, nil
		}
	}
	return false, ctx.Err()
}

// A checkpointSearch looks for the checkpoint event that names its own file.
type checkpointSearch struct {
	mu             sync.Mutex
	searched       models.Position // how far it has looked
	found, commits bool            // it has seen the event, and a transaction before it
}

// find returns the first offset in the log's last file at which the snapshot position is to be believed.
func (c *checkpointSearch) find(ctx context.Context, p *pools, end models.Position) (offset uint64, found bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if end.File != c.searched.File || end.Offset < c.searched.Offset { // another file, or this one after a reset
		c.searched = models.Position{File: end.File, Offset: 4}
		c.found = false
		c.commits = false
	}
	for !c.found && c.searched.Offset < end.Offset {
		const kind, eventEnd, info = 2, 4, 5
		events, err := p.show(ctx, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 200", strings.ReplaceAll(end.File, "'", "''"), c.searched.Offset))
		if err != nil || len(events) == 0 {
			c.searched = models.Position{} // the file may be another of that name
			return 0, false, err
		}
		for i := 0; i < len(events) && !c.found; i++ {
			c.searched.Offset, _ = strconv.ParseUint(events[i][eventEnd], 10, 64)
			c.found = events[i][kind] == "Binlog_checkpoint" && events[i][info] == end.File
			c.commits = c.commits || events[i][kind] == "Gtid"
		}
	}
	if c.commits { // the event may have overtaken those
		return c.searched.Offset + 1, c.found, nil
	}
	return c.searched.Offset, c.found, nil
}
