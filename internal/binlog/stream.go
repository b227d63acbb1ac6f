package binlog

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/sqlpool"
	"github.com/unstale/unstale/models"
)

const (
	heartbeat = time.Second
	// silence is how long a link may carry nothing, heartbeats included, before it counts as cut.
	silence = 4 * time.Second
)

// ErrLost says that the log no longer goes on from a position: it was purged, reset or damaged.
var ErrLost = errors.New("the binlog cannot be read from there")

// An event is a header and a body, which is good until the next is read.
type event struct {
	replication.EventHeader
	header, body []byte
}

// stream hands each event to handle until an error ends it. A position without a file is found by
// its GTIDs.
//
// It does not use the library's BinlogSyncer, whose four allocations and two copies an event take
// twice as long as all the rest of the reading.
func stream(ctx context.Context, primary *mysql.Primary, from models.Position, handle func(*event) error) error {
	command, err := dumpCommand(from)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	e := primary.Endpoint
	conn, err := client.ConnectWithDialer(ctx, "tcp", e.Address, e.User, string(e.Password), "", (&net.Dialer{Timeout: silence}).DialContext, func(c *client.Conn) error {
		c.ReadTimeout = silence
		c.WriteTimeout = silence
		c.SetTLSConfig(e.TLS)
		return nil
	})
	if err != nil {
		return err
	}
	socket := conn.Conn.Conn
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	if err := prepare(conn, primary.Server()); err != nil {
		return err
	}
	conn.ResetSequence()
	if err := conn.WritePacket(command); err != nil {
		return err
	}
	packets := newPackets(socket)
	checksum := 0
	next := new(event)
	for {
		packet, err := packets.next()
		switch {
		case err != nil:
			return cmp.Or(ctx.Err(), err)
		case len(packet) > 0 && packet[0] == gomysql.ERR_HEADER:
			return refusal(conn.HandleErrorPacket(packet))
		case len(packet) <= replication.EventHeaderSize+checksum || packet[0] != gomysql.OK_HEADER:
			return errors.New("the server has ended the binlog's stream")
		}
		if checksum, err = next.read(packet[1:], checksum); err == nil {
			err = handle(next)
		}
		if err != nil {
			return err
		}
	}
}

// read takes an event that ends in a checksum of the given size, and returns that of the next.
func (e *event) read(raw []byte, checksum int) (int, error) {
	if err := e.Decode(raw); err != nil {
		return 0, err
	}
	if e.EventType == replication.FORMAT_DESCRIPTION_EVENT { // it says so itself, and keeps its own
		var format replication.FormatDescriptionEvent
		e.header, e.body = raw[:replication.EventHeaderSize], raw[replication.EventHeaderSize:]
		if err := format.Decode(e.body); err != nil || format.ChecksumAlgorithm != replication.BINLOG_CHECKSUM_ALG_CRC32 {
			return 0, err
		}
		return replication.BinlogChecksumLength, nil
	}
	end := len(raw) - checksum
	e.header, e.body = raw[:replication.EventHeaderSize], raw[replication.EventHeaderSize:end]
	if checksum > 0 && crc32.ChecksumIEEE(raw[:end]) != binary.LittleEndian.Uint32(raw[end:]) {
		return 0, fmt.Errorf("%w: the event that ends at %d fails its checksum", ErrLost, e.LogPos)
	}
	return checksum, nil
}

func refusal(err error) error {
	if e, ok := errors.AsType[*gomysql.MyError](err); ok && e.Code == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return fmt.Errorf("%w: %s", ErrLost, e.Message)
	}
	return err
}

func isServerFull(err error) bool {
	e, ok := errors.AsType[*gomysql.MyError](err)
	return ok && sqlpool.IsRefusal(e.Code)
}

func prepare(conn *client.Conn, server mysql.Server) error {
	result, err := conn.Execute("SELECT " + server.IdentitySQL())
	if err != nil {
		return err
	}
	if identity, _ := result.GetString(0, 0); identity != server.Identity {
		return errors.New("the address of MySQL leads to another server now")
	}
	// Naming a checksum says that this reader knows of them. Back-pressure stops the reading for as
	// long as Redis is down, and the server must not hang up then.
	_, err = conn.Execute(fmt.Sprintf(`SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
		@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d, net_write_timeout = 86400`, heartbeat))
	return err
}

// dumpCommand asks for the binlog, as a replica with a server id of its own. Its first four bytes
// are left for the packet's header.
func dumpCommand(from models.Position) ([]byte, error) {
	le := binary.LittleEndian
	serverID := 1<<30 + rand.Uint32N(1<<30)
	if from.Offset > math.MaxUint32 {
		return nil, errors.New("a reader cannot start beyond 4 GiB")
	}
	if from.File != "" {
		command := le.AppendUint32([]byte{0, 0, 0, 0, gomysql.COM_BINLOG_DUMP}, uint32(from.Offset))
		return append(le.AppendUint32(le.AppendUint16(command, 0), serverID), from.File...), nil
	}
	set, err := gomysql.ParseMysqlGTIDSet(from.GTIDs)
	if err != nil {
		return nil, err
	}
	command := le.AppendUint32(le.AppendUint16([]byte{0, 0, 0, 0, gomysql.COM_BINLOG_DUMP_GTID}, 0), serverID)
	command = le.AppendUint64(le.AppendUint32(command, 0), 4)
	known := set.Encode() // no file, and its start
	return append(le.AppendUint32(command, uint32(len(known))), known...), nil
}

// Created returns when a file of the binlog was begun. It reads only the file's first event.
func Created(ctx context.Context, primary *mysql.Primary, file string) (created time.Time, err error) {
	err = stream(ctx, primary, models.Position{File: file, Offset: 4}, func(e *event) error {
		if e.EventType != replication.FORMAT_DESCRIPTION_EVENT {
			return nil
		}
		created = time.Unix(int64(e.Timestamp), 0).UTC()
		return ErrStop
	})
	if errors.Is(err, ErrStop) {
		return created, nil
	}
	return created, fmt.Errorf("read %s: %w", file, err)
}

// Check tries to stream the binlog.
func Check(ctx context.Context, primary *mysql.Primary, problems *models.Problems) {
	end, err := primary.End(ctx)
	if err == nil {
		_, err = Created(ctx, primary, end.File)
	} else { // reported already; the server still checks the grant before the file's name
		_, err = Created(ctx, primary, "none")
	}
	if err != nil && !errors.Is(err, ErrLost) {
		problems.Add("mysql.url", "cannot stream the binlog (%v); run %s", errors.Unwrap(err), primary.Grant(ctx, "REPLICATION SLAVE", "*.*"))
	}
}
