package main

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// flood times the healthy model from the sending of one huge UPDATE until m is in sync again.
func (b *bench) flood() {
	const longest = 2 * syncLimit
	s := scenario{name: "flood", rows: scaled(1_000_000), model: "strategy: upsert"}
	s.about = fmt.Sprintf("one UPDATE of %d cached rows of m", s.rows)
	t := b.startTrial(s, longest)
	quiet := t.quiet()

	from := b.position()
	stopCommits := background(func(running context.Context) { t.healthy.commit(running, commitsIn(longest)) })
	updating := timed(func() { testenv.Exec(b, t.db, touch+"TRUE") })
	to := b.position()
	var reading float64
	var watcher sync.WaitGroup
	watcher.Go(func() { reading = t.timePosition(to) })
	syncing := t.timeSync("m")
	watcher.Wait()
	stopCommits()
	recovery := t.timeSync("")
	t.healthy.await(grace)

	printDelays(s, quiet, t.healthy.take())
	printFigure("the UPDATE itself", updating*1000, "")
	printFigure("live's slowest commit, in MySQL alone", t.healthy.commits.take().worst, "")
	printFigure("a bare reader receives its log in", b.timeLog(from, to, false), "")
	printFigure("the same, decoding every row", b.timeLog(from, to, true), "")
	printFigure("from its commit until the status passes it", reading, "")
	printFigure("from its commit until m is in sync", syncing, "")
	t.finish(s, recovery)
}

// timePosition returns the milliseconds until the position in the status reaches another.
func (t *trial) timePosition(to models.Position) float64 {
	start := time.Now()
	limited, cancel := context.WithTimeout(ctx, syncLimit)
	defer cancel()
	for t.service.Status().Position.Compare(to) < 0 {
		if wait.Sleep(limited, 50*time.Millisecond) != nil {
			return never
		}
	}
	return time.Since(start).Seconds() * 1000
}

// timeLog returns the milliseconds that go-mysql takes to read a part of the log, and do nothing with it.
func (b *bench) timeLog(from, to models.Position, decodeRows bool) float64 {
	settings := replication.BinlogSyncerConfig{ServerID: 1, Host: "127.0.0.1", Port: uint16(b.mysql.Port), User: "root", Logger: slog.New(slog.DiscardHandler)}
	if !decodeRows {
		settings.RowsEventDecodeFunc = func(*replication.RowsEvent, []byte) error { return nil }
	}
	reader := replication.NewBinlogSyncer(settings)
	defer reader.Close()
	limited, cancel := context.WithTimeout(ctx, syncLimit)
	defer cancel()
	start := time.Now()
	events, err := reader.StartSync(mysql.Position{Name: from.File, Pos: uint32(from.Offset)})
	testenv.Check(b, err)
	for at := from; at.Compare(to) < 0; {
		event, err := events.GetEvent(limited)
		testenv.Check(b, err)
		at.Offset = uint64(event.Header.LogPos)
		if next, rotated := event.Event.(*replication.RotateEvent); rotated {
			at = models.Position{File: string(next.NextLogName), Offset: next.Position}
		}
	}
	return time.Since(start).Seconds() * 1000
}
