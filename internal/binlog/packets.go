package binlog

import (
	"bufio"
	"io"
	"net"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// packets reads MySQL's packets. One that fits the buffer is not copied.
type packets struct{ *bufio.Reader }

func newPackets(conn net.Conn) packets { return packets{bufio.NewReaderSize(impatient{conn}, 256<<10)} }

// next returns a packet that is good until the next call. One of 16 MiB or more comes in parts.
func (p packets) next() (packet []byte, err error) {
	for size := mysql.MaxPayloadLen; size == mysql.MaxPayloadLen && err == nil; {
		header, failed := p.Peek(4)
		if failed != nil {
			return nil, failed
		}
		size = int(header[0]) | int(header[1])<<8 | int(header[2])<<16
		_, _ = p.Discard(4) // what has been peeked is there
		if packet == nil && size <= p.Size() {
			packet, err = p.Peek(size)
			_, _ = p.Discard(len(packet))
		} else {
			packet = slices.Grow(packet, size)[:len(packet)+size]
			_, err = io.ReadFull(p, packet[len(packet)-size:])
		}
	}
	return packet, err
}

// An impatient connection fails a read after a silence.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
