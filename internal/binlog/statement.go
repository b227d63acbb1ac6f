package binlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/unstale/unstale/internal/source"
	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/models"
)

// query handles an event that holds SQL text.
func (s *session) query(ctx context.Context, e *event) error {
	body := e.body
	const headerSize = 13
	if text := headerSize + int(binary.LittleEndian.Uint16(body[11:])) + int(body[8]) + 1; bytes.Equal(body[text:], []byte("BEGIN")) {
		s.state = begun
		return nil
	}
	event, err := decode[*replication.QueryEvent](s, e)
	if err != nil {
		return err
	}
	text := string(event.Query)
	switch {
	case text == "COMMIT", text == "ROLLBACK": // tables without transactions keep their changes either way
		return s.finish()
	case text == "BEGIN":
		s.state = begun
	case strings.HasPrefix(text, "XA "):
		return s.xa(text)
	default:
		if strings.HasSuffix(text, " START TRANSACTION") { // CREATE TABLE … SELECT: its rows follow
			s.state = begun
		}
		if err := s.statement(ctx, sqltext.ParseEffect(text, string(event.Schema))); err != nil {
			return err
		}
	}
	if s.state != begun {
		return s.finish()
	}
	return nil
}

func (s *session) statement(ctx context.Context, effect sqltext.Effect) (err error) {
	reason := effect.Verb + " changed a table without row events"
	if effect.Rows {
		reason = StatementLogged
	}
	s.tx.Hits = append(s.tx.Hits, s.Catalog.Sweeps(effect.Affects, reason, s.Policy)...)
	if !effect.Redefines {
		return nil
	}
	s.tx.Redefined = true
	clear(s.tables)
	if !effect.ForeignKeys {
		return nil
	}
	for err = source.ErrNotYet; errors.Is(err, source.ErrNotYet); {
		_, err = s.Source.AwaitVisible(ctx, s.mark.Position().GTIDs)
	}
	if err == nil {
		s.cascades, err = s.Source.Cascades(ctx)
	}
	return err
}

// StatementLogged is the reason for the sweeps that follow a write which was logged as its SQL.
const StatementLogged = "a write was logged as a statement; set binlog_format to ROW on every connection"

// A preparedXA is a transaction whose rows have been logged, and whose fate has not. Its keys wait
// for XA COMMIT, and a restart reads it again.
type preparedXA struct {
	start  Mark
	hits   []models.Hit
	tables []string
}

func (s *session) xa(text string) error {
	verb, xid, _ := strings.Cut(strings.TrimPrefix(text, "XA "), " ")
	switch verb {
	case "START":
		s.state, s.xid = begun, xid
		return nil
	case "END":
		s.xid = xid
		return nil
	case "COMMIT":
		if xa := s.prepared[xid]; xa != nil {
			s.tx.Hits, s.tx.Tables = append(s.tx.Hits, xa.hits...), append(s.tx.Tables, xa.tables...)
		} else if !strings.HasSuffix(xid, "ONE PHASE") {
			s.sweepAll("an XA transaction was committed whose rows lie before the start of the reading")
		}
	}
	delete(s.prepared, xid)
	return s.finish()
}

func (s *session) prepareXA(onePhase bool) error {
	if !onePhase {
		if s.tx.Partial { // too large to hold: its first parts are gone, and were loaded too early
			s.tx.Hits = s.tx.Hits[:0]
			s.sweepAll("a large XA transaction was committed")
		}
		s.prepared[s.xid] = &preparedXA{s.tx.End, slices.Clone(s.tx.Hits), slices.Clone(s.tx.Tables)}
		s.tx.Hits, s.tx.Tables = s.tx.Hits[:0], s.tx.Tables[:0]
	}
	return s.finish()
}
