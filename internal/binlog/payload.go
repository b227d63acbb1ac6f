package binlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// unpack reads the events of a compressed transaction one at a time. The library would hold them
// all in memory, and a transaction can be gigabytes.
func (s *session) unpack(ctx context.Context, body []byte) error {
	for body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK { // fields of a type, a size and a value
		size, _, n := mysql.LengthEncodedInt(body[1:])
		body = body[1+n+int(size):]
	}
	if s.unzip == nil {
		s.unzip, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // which starts no goroutine
	}
	err := s.unzip.Reset(bytes.NewReader(body[1:]))
	for e := (&event{header: make([]byte, replication.EventHeaderSize)}); err == nil; {
		if _, err = io.ReadFull(s.unzip, e.header); errors.Is(err, io.EOF) {
			return nil
		}
		if err = errors.Join(err, e.Decode(e.header)); err != nil {
			break
		}
		size := int(e.EventSize) - replication.EventHeaderSize
		e.body = slices.Grow(e.body[:0], size)[:size]
		if _, err = io.ReadFull(s.unzip, e.body); err != nil {
			break
		}
		if err := s.dispatch(ctx, e); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: decompress the transaction at %s: %w", ErrLost, s.mark.place, err)
}
