package binlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

// The ids of some collations.
const latin1, sjis, rawBytes, utf8mb4 = 8, 13, 63, 255

func TestAValueIsSpelledAsAQueryGivesIt(t *testing.T) {
	const enum, set, char = uint16(mysql.MYSQL_TYPE_ENUM) << 8, uint16(mysql.MYSQL_TYPE_SET) << 8, uint16(mysql.MYSQL_TYPE_STRING) << 8
	for want, test := range map[string]struct {
		kind      byte
		meta      uint16
		raw       string
		unsigned  bool
		collation uint64
	}{
		"-2":                   {kind: mysql.MYSQL_TYPE_INT24, raw: "\xfe\xff\xff"},
		"16777214":             {kind: mysql.MYSQL_TYPE_INT24, raw: "\xfe\xff\xff", unsigned: true},
		"258":                  {kind: mysql.MYSQL_TYPE_BIT, meta: 1<<8 | 2, raw: "\x01\x02"},
		"12.50":                {kind: mysql.MYSQL_TYPE_NEWDECIMAL, meta: 4<<8 | 2, raw: "\x8c\x32"},
		"green":                {kind: mysql.MYSQL_TYPE_STRING, meta: enum | 1, raw: "\x02", collation: utf8mb4},
		"red,blue":             {kind: mysql.MYSQL_TYPE_STRING, meta: set | 1, raw: "\x05", collation: utf8mb4},
		"a\x00\x00":            {kind: mysql.MYSQL_TYPE_STRING, meta: char | 3, raw: "a", collation: rawBytes},
		"café €":               {kind: mysql.MYSQL_TYPE_VARCHAR, meta: 20, raw: "caf\xe9 \x80", collation: latin1},
		"1970-01-02T00:00:00Z": {kind: mysql.MYSQL_TYPE_TIMESTAMP2, raw: "\x00\x01\x51\x80"},
	} {
		c := newColumn(test.kind, test.meta)
		c.unsigned = test.unsigned
		c.labels = []string{"red", "green", "blue"}
		c.charset = charsetOf(test.collation)
		if c.prefix == 0 {
			require.Len(t, test.raw, c.size, want)
		}
		require.Equal(t, keys.TextValue(want), c.decode([]byte(test.raw), new([]byte)))
	}
}

func TestTextInAnUnknownCharacterSetIsNotGuessed(t *testing.T) {
	require.Equal(t, keys.Present, charsetOf(sjis).decode([]byte("user-7")).Presence)
	require.Equal(t, keys.Missing, charsetOf(sjis).decode([]byte("\x82\xa0")).Presence)
}

// updatedRows decodes an update of a table (id TINYINT, note VARCHAR(9), v TINYINT), of which id and v are wanted.
func updatedRows(body string) (rows []string, ok bool) {
	t := &table{before: make([]keys.Value, 2), after: make([]keys.Value, 2)}
	t.columns = []column{newColumn(mysql.MYSQL_TYPE_TINY, 0), newColumn(mysql.MYSQL_TYPE_VARCHAR, 9), newColumn(mysql.MYSQL_TYPE_TINY, 0)}
	t.columns[1].place = -1
	t.columns[2].place = 1
	ok = t.each(rowEvents[replication.UPDATE_ROWS_EVENTv1], append(make([]byte, tableIDSize+2), body...), func(change catalog.ChangeEvent) {
		for _, v := range slices.Concat(change.Before, change.After) {
			rows = append(rows, map[keys.Presence]string{keys.Present: string(v.Text), keys.Null: "NULL", keys.Missing: "?"}[v.Presence])
		}
	})
	return rows, ok
}

func TestRowImagesAreReadWholeOrThin(t *testing.T) {
	// The count of columns, the columns of each image, and then each image's NULL bits and values.
	const whole = "\x03\x07\x07" + "\x00\x01\x02hi\x05" + "\x06\x01"
	rows, ok := updatedRows(whole)
	require.True(t, ok)
	require.Equal(t, []string{"1", "5", "1", "NULL"}, rows)

	rows, ok = updatedRows("\x03\x01\x04" + "\x00\x01" + "\x00\x09")
	require.True(t, ok)
	require.Equal(t, []string{"1", "?", "1", "9"}, rows)

	for _, damaged := range []string{whole[:len(whole)-1], whole[:6], "\x04" + whole[1:]} {
		_, ok = updatedRows(damaged)
		require.False(t, ok, "%q", damaged)
	}
}

func TestAPacketInSeveralPartsIsJoined(t *testing.T) {
	first := bytes.Repeat([]byte("x"), mysql.MaxPayloadLen)
	p := packets{bufio.NewReader(bytes.NewReader(slices.Concat([]byte("\xff\xff\xff\x00"), first, []byte("\x01\x00\x00\x01y"+"\x02\x00\x00\x02ok"))))}
	packet, err := p.next()
	require.NoError(t, err)
	require.True(t, bytes.Equal(append(first, 'y'), packet))
	packet, err = p.next()
	require.NoError(t, err)
	require.Equal(t, "ok", string(packet))
}

func TestAnEventWithAWrongChecksumLosesTheLog(t *testing.T) {
	raw := append(make([]byte, replication.EventHeaderSize), "body"...)
	raw[4] = byte(replication.XID_EVENT)
	raw[9] = byte(len(raw) + replication.BinlogChecksumLength)
	raw = binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	var e event
	_, err := e.read(raw, replication.BinlogChecksumLength)
	require.NoError(t, err)
	require.Equal(t, "body", string(e.body))

	e.body[0]++
	_, err = e.read(raw, replication.BinlogChecksumLength)
	require.ErrorIs(t, err, ErrLost)
}
