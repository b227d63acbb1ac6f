package mysql

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/unstale/unstale/internal/wait"
)

// killWait is how long a canceled query gets to end in the server, before its connection is closed.
const killWait = time.Second

// A session names a connection at the server. The id alone proves nothing: ids start again after a
// restart, and a proxy may lend the connection to others. So each statement starts with the tag.
type session struct {
	id  string
	tag string // a comment that no other connection uses
}

// killOnCancel calls do, and ends its statement in the server if ctx ends meanwhile. The driver would
// only close its socket: the server would go on with the query, and a full one would give no new
// connection. So do gets a context that ends killWait later.
func (p *pools) killOnCancel(ctx context.Context, conn *sql.Conn, do func(running context.Context)) {
	s := sessionOf(conn)
	running, closeSocket := context.WithCancel(context.WithoutCancel(ctx))
	defer closeSocket()
	unfinished, finish := context.WithCancel(running)
	killed := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() {
		time.AfterFunc(killWait, closeSocket)
		var err error
		for range wait.Backoff(unfinished, 10*time.Millisecond, killWait/4) { // the statement may still be on its way
			if err = p.killQuery(context.WithoutCancel(ctx), s); err != nil {
				break
			}
		}
		killed <- err
	})
	do(running)
	finish()
	if stop() {
		return
	}
	// A KILL that may yet arrive would end the connection's next statement.
	select {
	case err := <-killed:
		if err != nil {
			discard(conn)
		}
	case <-running.Done():
		discard(conn)
	}
}

// killQuery ends a session's statement, if the server shows it running. That needs no grant, since it
// is the same user's. If it fails, mysql.query_timeout ends the statement.
func (p *pools) killQuery(ctx context.Context, s session) error {
	const id, statement = 0, 7
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	conn, err := p.control.Conn(ctx) // one for both statements, so that no restart comes between them
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	processes, err := show(ctx, conn, "SHOW PROCESSLIST")
	if slices.ContainsFunc(processes, func(row []string) bool {
		return len(row) > statement && row[id] == s.id && strings.HasPrefix(row[statement], s.tag)
	}) {
		_, err = conn.ExecContext(ctx, "KILL QUERY "+s.id)
	}
	return err
}
