package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/canal"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

const (
	baselineCommand = "baseline"
	baselineBatch   = 1000
	caughtUp        = "caught up"
)

// A baseline is a direct pipeline, as go-mysql-transfer is: canal decodes each row, which becomes
// JSON, and a second goroutine writes those with pipelined SETs. It has no orchestration, fence,
// visibility wait, TTL or checkpoint.
type baseline struct {
	MySQL, Redis string
	Cluster      bool
	Tables       string // a regular expression
	From, To     models.Position
	// Flush is the longest that a batch waits. With zero, each event is written at once.
	Flush time.Duration
}

// startBaseline runs a baseline as a process, and returns when it has written all up to To.
func (b *bench) startBaseline(settings baseline) *process.Child {
	self, err := os.Executable()
	testenv.Check(b, err)
	text, _ := json.Marshal(settings)
	child, err := process.Start(filepath.Join(b.TempDir(), "log"), self, baselineCommand, string(text))
	testenv.Check(b, err)
	b.Cleanup(child.Kill)
	for !strings.Contains(child.Tail(), caughtUp) {
		select {
		case <-child.Done():
			b.Fatalf("the baseline ended: %s", child.Tail())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return child
}

type write struct {
	key   string
	value []byte
}

type rowWriter struct {
	canal.DummyEventHandler
	end    mysql.Position
	events chan []write // nil marks the end
}

func (w *rowWriter) OnRow(e *canal.RowsEvent) error {
	first := 0
	step := 1
	if e.Action == canal.UpdateAction {
		first = 1
		step = 2
	}
	writes := make([]write, 0, len(e.Rows)/step)
	for i := first; i < len(e.Rows); i += step {
		fields := make(map[string]any, len(e.Table.Columns))
		key := e.Table.Name
		for j, column := range e.Table.Columns {
			fields[column.Name] = e.Rows[i][j]
		}
		for _, j := range e.Table.PKColumns {
			key += ":" + fmt.Sprint(e.Rows[i][j])
		}
		value, err := json.Marshal(fields)
		if err != nil {
			return err
		}
		writes = append(writes, write{key, value})
	}
	w.events <- writes
	return nil
}

func (w *rowWriter) OnPosSynced(_ *replication.EventHeader, at mysql.Position, _ mysql.GTIDSet, _ bool) error {
	if w.end.Name != "" && at.Compare(w.end) >= 0 {
		w.end.Name = ""
		w.events <- nil
	}
	return nil
}

func runBaseline(text string) {
	var settings baseline
	must(json.Unmarshal([]byte(text), &settings))
	c := canal.NewDefaultConfig()
	c.Addr = settings.MySQL
	c.User = "root"
	c.Dump.ExecutionPath = ""
	c.IncludeTableRegex = []string{settings.Tables}
	c.Logger = slog.New(slog.DiscardHandler)
	reader, err := canal.NewCanal(c)
	must(err)
	w := &rowWriter{end: mysql.Position{Name: settings.To.File, Pos: uint32(settings.To.Offset)}, events: make(chan []write, 4096)}
	reader.SetEventHandler(w)
	go func() {
		must(reader.RunFrom(mysql.Position{Name: settings.From.File, Pos: uint32(settings.From.Offset)}))
	}()

	pipe := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: []string{settings.Redis}, IsClusterMode: settings.Cluster}).Pipeline()
	flush := func() {
		_, err := pipe.Exec(context.Background())
		must(err)
	}
	for tick := time.Tick(settings.Flush); ; {
		select {
		case <-tick:
			flush()
		case writes := <-w.events:
			for _, write := range writes {
				pipe.Set(ctx, write.key, write.value, 0)
				if pipe.Len() == baselineBatch {
					flush()
				}
			}
			if settings.Flush == 0 || writes == nil {
				flush()
			}
			if writes == nil {
				fmt.Println(caughtUp)
			}
		}
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
