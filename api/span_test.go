package api

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/models"
)

func TestEveryPlainSpellingOfATimeIsReadAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := time.Unix(60*rapid.Int64Range(0, 40_000_000).Draw(t, "minute"), 0).UTC()
		local := at.In(time.FixedZone("", 1800*rapid.IntRange(-24, 28).Draw(t, "zone")))
		for _, text := range []string{
			local.Format(time.RFC3339), local.Format("2006-01-02 15:04:05.000 -0700"), local.Format("2006/1/2 15:04 Z07:00"), local.Format(time.RFC1123Z),
			at.Format(" 2006-01-02t15:04:05z "), at.Format("2006-01-02 15:04:05 MST"), at.Format("Mon, 02 Jan 2006 15:04:05 GMT"), at.Format(time.UnixDate),
		} {
			got, position, err := parsePoint("from", text, time.Now())
			require.NoError(t, err)
			require.Nil(t, position)
			require.True(t, at.Equal(got), text)
		}
	})
}

func TestAgesPositionsAndAmbiguousTimes(t *testing.T) {
	now := time.Now().UTC()
	for _, text := range []string{"15m", "-15m", "15 minutes ago"} {
		at, _, err := parsePoint("from", text, now)
		require.NoError(t, err)
		require.Equal(t, now.Add(-15*time.Minute), at)
	}
	_, position, err := parsePoint("from", "mysql-bin.000042:1234", now)
	require.NoError(t, err)
	require.Equal(t, &models.Position{File: "mysql-bin.000042", Offset: 1234}, position)
	for text, why := range map[string]string{
		"2027-01-01T10:00:00": "no zone", "2027-01-01T10:00:00.123456": "no zone", "2027-01-01": "no zone", "01/02/2027 10:00Z": "only one way",
		"2027-01-01 10:00 CST": "2027-01-01T10:00:00Z", "1798797600": "only one way", "binlog.000042:x": "not a binlog position",
	} {
		_, _, err := parsePoint("from", text, now)
		require.ErrorContains(t, err, why, text)
	}
}
