// Package store keeps unstale's own state through gorm: in SQLite for one instance, or in MySQL
// for several.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/libtnb/sqlite"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"

	"github.com/unstale/unstale/internal/sqlpool"
	"github.com/unstale/unstale/models"
)

// ErrNotFound says that there is no row with that id.
var ErrNotFound = gorm.ErrRecordNotFound

// sharedConnections bounds the connections to a state in MySQL.
const sharedConnections = 8

// Store is the state tables.
type Store struct {
	Deployment models.Deployment
	// CreatedAt is when the tables were made.
	CreatedAt time.Time
	// Shared says that other instances may use the same tables.
	Shared bool

	db       *gorm.DB
	reloadMu sync.Mutex
	snapshot atomic.Pointer[Snapshot]
	changed  atomic.Pointer[chan struct{}]
}

// OpenSQLite opens, and if need be creates, a file. The caller makes sure that no other process has it.
func OpenSQLite(ctx context.Context, file string) (*Store, error) {
	name := "file:" + (&url.URL{Path: file}).EscapedPath()
	const (
		locking = "_pragma=journal_mode(WAL)&_pragma=busy_timeout(10000)&_txlock=immediate"
		// SQLite compares times as text, so their format must stay that of the rows which are there.
		// Other text must not be taken for a time, however it looks.
		times = "_time_format=sqlite&_timezone=UTC&_texttotime=0"
	)
	return open(ctx, sqlite.Open(name+"?"+locking+"&"+times), false)
}

// OpenMySQL opens the tables in a database, and if need be creates them.
func OpenMySQL(ctx context.Context, config *driver.Config) (*Store, error) {
	config.ParseTime = true
	config.InterpolateParams = true
	config.ClientFoundRows = true
	config.ReadTimeout, config.WriteTimeout = 30*time.Second, 30*time.Second
	// An instance that freezes inside a transaction must not keep its locks from the others.
	config.Params = map[string]string{"autocommit": "1", "wait_timeout": "4"}
	connector, err := driver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sqlpool.Open(connector, sharedConnections)
	// This closes a spare connection before wait_timeout does. The polling for changes keeps one in use.
	db.SetConnMaxIdleTime(2 * time.Second)
	return open(ctx, mysql.New(mysql.Config{Conn: db}), true)
}

func open(ctx context.Context, dialect gorm.Dialector, shared bool) (*Store, error) {
	db, err := gorm.Open(dialect, &gorm.Config{
		Logger: logger.Discard, SkipDefaultTransaction: true, NowFunc: now,
		NamingStrategy: schema.NamingStrategy{TablePrefix: "unstale_"},
	})
	if err != nil {
		return nil, fmt.Errorf("open the state: %w", err)
	}
	s := &Store{db: db, Shared: shared}
	s.announce()
	if !shared {
		pool, _ := db.DB() // there is one: the dialect made it
		pool.SetMaxOpenConns(1)
	}
	if err := s.prepare(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open the state: %w", err), s.Close())
	}
	s.Deployment = s.Snapshot().State.Deployment
	return s, nil
}

// prepare migrates the tables, names the deployment if they are new, and takes the first snapshot.
func (s *Store) prepare(ctx context.Context) error {
	if err := s.migrate(ctx); err != nil {
		return err
	}
	first := State{ID: 1, Deployment: models.Deployment(strings.ToLower(rand.Text()[:8]))}
	if err := s.with(ctx).Clauses(clause.OnConflict{DoNothing: true}).Create(&first).Error; err != nil {
		return err
	}
	return s.Reload(ctx)
}

// Close closes the connections.
func (s *Store) Close() error {
	pool, _ := s.db.DB()
	return pool.Close()
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (s *Store) with(ctx context.Context) *gorm.DB { return s.db.WithContext(ctx) }

func (s *Store) state(ctx context.Context) *gorm.DB { return s.with(ctx).Model(&State{ID: 1}) }

// change runs a transaction that other instances must hear of, and reloads this one's snapshot.
// Raising the revision first also makes such transactions take turns.
func (s *Store) change(ctx context.Context, what string, do func(tx *gorm.DB) error) error {
	err := s.with(ctx).Transaction(func(tx *gorm.DB) error {
		if err := tx.Model(&State{ID: 1}).Update("revision", gorm.Expr("revision + 1")).Error; err != nil {
			return err
		}
		return do(tx)
	})
	if err == nil {
		err = s.Reload(ctx)
	}
	return wrap(what, err)
}

// createAll is CreateInBatches, without the savepoint that it would make.
func createAll[Row any](tx *gorm.DB, rows []Row, chunkSize int) error {
	for chunk := range slices.Chunk(rows, chunkSize) {
		if err := tx.Create(chunk).Error; err != nil {
			return err
		}
	}
	return nil
}

func convertAll[Row, T any](rows []Row, convert func(Row) T) []T {
	all := make([]T, len(rows))
	for i, row := range rows {
		all[i] = convert(row)
	}
	return all
}

func wrap(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
