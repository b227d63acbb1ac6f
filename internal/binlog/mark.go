package binlog

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/unstale/unstale/models"
)

// Mark is a position that is cheap to move and to copy: a run of consecutive GTIDs is joined to
// the set only when someone asks.
type Mark struct {
	place models.Position // without the run
	run   gtidRun
}

type gtidRun struct {
	server      uuid.UUID
	tag         string
	first, last int64 // zero for none
}

// MarkAt returns the mark of a position.
func MarkAt(p models.Position) Mark { return Mark{place: p} }

// Place returns the position without its GTIDs.
func (m Mark) Place() models.Position {
	m.place.GTIDs = ""
	return m.place
}

// Position returns the whole position.
func (m Mark) Position() models.Position {
	if m.run.first == 0 {
		return m.place
	}
	run := fmt.Sprintf("%d-%d", m.run.first, m.run.last)
	if m.run.tag != "" {
		run = m.run.tag + ":" + run
	}
	run = m.run.server.String() + ":" + run
	if m.place.GTIDs != "" {
		run = m.place.GTIDs + "," + run
	}
	if set, err := mysql.ParseMysqlGTIDSet(run); err == nil {
		run = set.String()
	}
	m.place.GTIDs = run
	return m.place
}

func (m *Mark) add(server uuid.UUID, tag string, number int64) {
	if m.run.first == 0 || m.run.server != server || m.run.tag != tag || m.run.last+1 != number {
		m.place = m.Position()
		m.run = gtidRun{server: server, tag: tag, first: number}
	}
	m.run.last = number
}

// advance moves to an event's end. The header holds only 32 bits of it, and a huge transaction can
// take a file past those.
func (m *Mark) advance(end uint32) {
	if step := end - uint32(m.place.Offset); end != 0 && step < 1<<31 {
		m.place.Offset += uint64(step)
	}
}
