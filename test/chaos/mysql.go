package main

import (
	"context"
	"database/sql"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/test/chaos/history"
)

// mysqlSide is the primary, whichever server that is now.
type mysqlSide struct {
	rig    *rig
	server *testenv.MySQL
	link   *testenv.Link
	db     atomic.Pointer[sql.DB] // the application's
	// writing is shared by writers, from the start of a write until it is recorded.
	writing sync.RWMutex
}

func startMySQL(r *rig) *mysqlSide {
	m := &mysqlSide{rig: r}
	server, db := m.blank()
	m.server, m.link = server, testenv.StartLink(r.t, server.Address())
	m.db.Store(db)
	m.resume(func() {})
	return m
}

func (m *mysqlSide) blank() (*testenv.MySQL, *sql.DB) {
	server := testenv.StartMySQL(m.rig.t, true, "--plugin-load-add=semisync_source.so")
	db := server.Database(m.rig.t, database)
	testenv.Exec(m.rig.t, db, schema)
	return server, db
}

func (m *mysqlSide) table() []history.Cell {
	var items []item
	testenv.Eventually(m.rig.t, func() (err error) { // the pool may hold connections to a dead server
		items, err = loadItems(context.Background(), m.db.Load(), 0, rowCount)
		return err
	})
	return cellsOf(items, 0, rowCount)
}

// resume holds the writers back while a primary is brought up, and records what that holds.
func (m *mysqlSide) resume(bringUp func()) {
	m.writing.Lock()
	defer m.writing.Unlock()
	began := m.rig.log.Now()
	bringUp()
	cells := m.table()
	m.rig.record(history.History{Writes: []history.Write{{Span: m.rig.log.Since(began), Cells: cells}}})
}

func (m *mysqlSide) crash() {
	m.server.Kill()
	m.resume(m.server.Start)
}

// hold has commits logged at once and shown only later: semi-sync waits for a replica that is not there.
func (m *mysqlSide) hold(length time.Duration) {
	const each = 400 * time.Millisecond
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(each + each/2) {
		testenv.Exec(m.rig.t, m.server.Root, "SET GLOBAL rpl_semi_sync_source_enabled = 0, rpl_semi_sync_source_timeout = ?; SET GLOBAL rpl_semi_sync_source_enabled = 1", each.Milliseconds())
	}
	testenv.Exec(m.rig.t, m.server.Root, "SET GLOBAL rpl_semi_sync_source_enabled = 0")
}

func (m *mysqlSide) executed() string {
	return testenv.Rows(m.rig.t, m.server.Root, "SELECT @@global.gtid_executed")[0][0]
}

// replicate starts a replica from a dump, which is quicker than from the start of the log.
func (m *mysqlSide) replicate() (replica *testenv.MySQL, db *sql.DB, dumped history.Instant) {
	replica, db = m.blank()
	m.writing.Lock()
	dumped, cells, gtids := m.rig.log.Now(), m.table(), m.executed()
	m.writing.Unlock()
	cells = slices.DeleteFunc(cells, func(c history.Cell) bool { return c.V == 0 })
	testenv.Exec(m.rig.t, db, "BEGIN;"+script(cells)+"COMMIT; RESET BINARY LOGS AND GTIDS; SET GLOBAL gtid_purged = ?", gtids)
	replica.Follow(m.rig.t, m.server, 0)
	return replica, db, dumped
}

func (m *mysqlSide) promote(replica *testenv.MySQL, db *sql.DB) {
	testenv.Check(m.rig.t, os.RemoveAll(m.server.Dir))
	m.server = replica
	m.db.Store(db)
	m.link.Move(replica.Address())
}

// switchOver promotes a replica that has every commit.
func (m *mysqlSide) switchOver() {
	replica, db, _ := m.replicate()
	m.resume(func() {
		testenv.Exec(m.rig.t, db, "DO WAIT_FOR_EXECUTED_GTID_SET(?); STOP REPLICA", m.executed())
		m.server.Kill()
		m.promote(replica, db)
	})
}

// failOver promotes a replica that lacks the commits of the last while.
func (m *mysqlSide) failOver(lost time.Duration) {
	replica, db, dumped := m.replicate()
	testenv.Exec(m.rig.t, db, "STOP REPLICA")
	time.Sleep(lost)
	m.rig.rollBack(dumped, func() {
		m.server.Kill()
		m.resume(func() { m.promote(replica, db) })
	})
}
