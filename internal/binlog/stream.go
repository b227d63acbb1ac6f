package binlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/unstale/unstale/internal/source"
	"github.com/unstale/unstale/models"
)

const (
	heartbeat = time.Second
	// silence is how long a link may carry nothing, heartbeats included, before it counts as cut.
	silence = 4 * time.Second
)

// ErrLost says that the log no longer goes on from a position: it was purged, reset or damaged.
var ErrLost = errors.New("the binlog cannot be read from there")

type handler func(*replication.BinlogEvent) error

func (h handler) HandleEvent(e *replication.BinlogEvent) error { return h(e) }

// stream hands each event, undecoded, to handle until an error ends it. A position without a file
// is found by its GTIDs.
func stream(ctx context.Context, src *source.Source, from models.Position, handle handler) error {
	if from.Offset > math.MaxUint32 {
		return fmt.Errorf("%w: a reader cannot start beyond 4 GiB", ErrLost)
	}
	server, dialed := src.Server(), false
	ctx, cancel := context.WithCancel(ctx)
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1<<30 + rand.Uint32N(1<<30), Flavor: flavor(server),
		Host: src.Endpoint.Address, User: src.Endpoint.User, Password: string(src.Endpoint.Password), TLSConfig: src.Endpoint.TLS,
		RawModeEnabled: true, VerifyChecksum: true, DisableRetrySync: true, DiscardGTIDSet: true,
		HeartbeatPeriod: heartbeat, ReadTimeout: silence, EventCacheCount: 1,
		Logger: slog.New(slog.DiscardHandler), SynchronousEventHandler: handle,
		// Close dials again to KILL its old connection id, which after a restart is someone else's.
		Dialer: func(_ context.Context, network, address string) (net.Conn, error) {
			if dialed {
				return nil, net.ErrClosed
			}
			dialed = true
			conn, err := (&net.Dialer{Timeout: silence}).DialContext(ctx, network, address)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
		Option: func(conn *client.Conn) error { return prepare(conn, server) },
	})
	defer syncer.Close()
	defer cancel()
	streamer, err := start(syncer, from)
	if err == nil {
		_, err = streamer.GetEvent(ctx) // events go to the handler, so this is only ever the error
	}
	if e, ok := errors.AsType[*mysql.MyError](err); ok && e.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return fmt.Errorf("%w: %s", ErrLost, e.Message)
	}
	return err
}

func flavor(server source.Server) string {
	if server.MariaDB() {
		return mysql.MariaDBFlavor
	}
	return mysql.MySQLFlavor
}

func prepare(conn *client.Conn, server source.Server) error {
	result, err := conn.Execute("SELECT " + server.IdentitySQL())
	if err != nil {
		return err
	}
	if identity, _ := result.GetString(0, 0); identity != server.Identity {
		return errors.New("the address of MySQL leads to another server now")
	}
	// Back-pressure stops the reading for as long as Redis is down; the server must not hang up.
	_, err = conn.Execute("SET net_write_timeout = 86400")
	return err
}

func start(syncer *replication.BinlogSyncer, from models.Position) (*replication.BinlogStreamer, error) {
	if from.File != "" {
		return syncer.StartSync(mysql.Position{Name: from.File, Pos: uint32(from.Offset)})
	}
	set, err := mysql.ParseMysqlGTIDSet(from.GTIDs)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	return syncer.StartSyncGTID(set)
}

// Created returns when a file of the binlog was begun. It reads only the file's first event.
func Created(ctx context.Context, src *source.Source, file string) (created time.Time, err error) {
	err = stream(ctx, src, models.Position{File: file, Offset: 4}, func(e *replication.BinlogEvent) error {
		if e.Header.EventType != replication.FORMAT_DESCRIPTION_EVENT {
			return nil
		}
		created = time.Unix(int64(e.Header.Timestamp), 0).UTC()
		return ErrStop
	})
	if errors.Is(err, ErrStop) {
		return created, nil
	}
	return created, fmt.Errorf("read %s: %w", file, err)
}

// Check tries to stream the binlog.
func Check(ctx context.Context, src *source.Source, problems *models.Problems) {
	end, err := src.End(ctx)
	if err == nil {
		_, err = Created(ctx, src, end.File)
	} else { // reported already; the server still checks the grant before the file's name
		_, err = Created(ctx, src, "none")
	}
	if err != nil && !errors.Is(err, ErrLost) {
		problems.Add("mysql.url", "cannot stream the binlog (%v); run %s", errors.Unwrap(err), src.Grant(ctx, "REPLICATION SLAVE", "*.*"))
	}
}
