package binlog

import (
	"encoding/binary"
	"strconv"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

func TestAMarkHoldsEveryGTIDItWasGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mark := MarkAt(models.Position{})
		want := mysql.NewMysqlGTIDSet()
		for range rapid.IntRange(1, 30).Draw(t, "transactions") {
			server := uuid.UUID{rapid.ByteMax(1).Draw(t, "server")}
			tag := rapid.SampledFrom([]string{"", "", "job"}).Draw(t, "tag")
			number := rapid.Int64Range(1, 6).Draw(t, "number")
			mark.add(server, tag, number)
			one := mysql.NewMysqlGTIDSet()
			one.AddGTIDWithTag(server, mysql.NewTag(tag), number)
			require.NoError(t, want.Update(one.String()))
		}
		require.Equal(t, want.String(), mark.Position().GTIDs)
	})
}

func TestAnOffsetGoesOnPastFourGiB(t *testing.T) {
	mark := MarkAt(models.Position{Offset: 1<<32 - 10})
	mark.advance(20)
	mark.advance(0) // an event that is not in the file
	require.EqualValues(t, 1<<32+20, mark.Place().Offset)
}

func TestADamagedRowEventIsRefusedAndNeverPanics(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tab := &table{before: make([]keys.Value, 1), after: make([]keys.Value, 1), columns: []column{newColumn(mysql.MYSQL_TYPE_LONG, 0), newColumn(mysql.MYSQL_TYPE_VARCHAR, 300)}}
		tab.columns[1].place = -1
		n, text := rapid.Int32().Draw(t, "n"), rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "text")
		header := append(make([]byte, 8), 2, 0xff)
		event := append(append(binary.LittleEndian.AppendUint32(append(header, 0), uint32(n)), byte(len(text)), 0), text...)
		var got []string
		require.True(t, tab.each(rowEvent{after: true}, event, func(c catalog.ChangeEvent) { got = append(got, string(c.After[0].Text)) }))
		require.Equal(t, []string{strconv.Itoa(int(n))}, got)
		cut := rapid.IntRange(len(header)+1, len(event)-1).Draw(t, "cut")
		require.False(t, tab.each(rowEvent{after: true}, event[:cut], func(catalog.ChangeEvent) {}))
	})
}
