package api

import (
	"regexp"
	"strings"
	"time"

	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/models"
)

func (r ReplayRequest) span() (span jobs.Range, err error) {
	span.GTIDs = strings.TrimSpace(r.GTIDs)
	if (span.GTIDs == "") == (r.From == "") || span.GTIDs != "" && r.To != "" {
		return span, invalid(`give either "from", with or without "to", or "gtids"`)
	}
	now := time.Now()
	if span.FromTime, span.From, err = parsePoint("from", r.From, now); err != nil {
		return span, err
	}
	if span.ToTime, span.To, err = parsePoint("to", r.To, now); err != nil {
		return span, err
	}
	switch {
	case span.FromTime.After(now.Add(time.Minute)):
		err = invalid("from is %s, which is in the future; check its zone", span.FromTime.Format(time.RFC3339))
	case !span.ToTime.IsZero() && span.ToTime.Before(span.FromTime), span.From != nil && span.To != nil && span.To.Compare(*span.From) < 0:
		err = invalid("to is before from")
	}
	return span, err
}

var binlogFile = regexp.MustCompile(`^\S*\pL\S*\.\d{6,}(:\S*)?$`)

// parsePoint reads a place in the binlog: a position, an age, or a time.
func parsePoint(field, text string, now time.Time) (time.Time, *models.Position, error) {
	text = strings.TrimSpace(text)
	var age models.Duration
	switch at, err := parseTime(text); {
	case text == "":
		return time.Time{}, nil, nil
	case strings.EqualFold(text, "now"):
		return now.UTC(), nil, nil
	case age.UnmarshalText([]byte(strings.TrimPrefix(strings.TrimSuffix(strings.ToLower(text), " ago"), "-"))) == nil:
		return now.Add(-age.Std()).UTC(), nil, nil
	case err == nil:
		return at, nil, nil
	case binlogFile.MatchString(text) && !timeStart.MatchString(text):
		position, err := models.ParsePosition(text)
		if err != nil {
			return at, nil, invalid("%s: %v", field, err)
		}
		return time.Time{}, &position, nil
	default:
		return at, nil, invalid("%s: %v; or give an age such as 15m, or a position such as binlog.000042:1234", field, err)
	}
}

var (
	timeStart = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[Tt_]|\s+|$)`)
	utcName   = regexp.MustCompile(`(UTC|GMT)$`)
)

// parseTime takes the spellings that leave no doubt: the year first or the month by name, and a zone.
func parseTime(text string) (time.Time, error) {
	layouts := []string{"Mon, 2 Jan 2006 15:04:05 Z0700", "Mon Jan 2 15:04:05 UTC 2006"}
	plain := utcName.ReplaceAllString(text, "Z")
	if date := timeStart.FindStringSubmatch(text); date != nil {
		clock := strings.ToUpper(strings.Join(strings.Fields(text[len(date[0]):]), ""))
		if offset := utcName.ReplaceAllString(clock, ""); strings.ContainsAny(offset, "+-") {
			clock = offset
		}
		plain = strings.Join(date[1:], "-") + " " + utcName.ReplaceAllString(clock, "Z")
		layouts = nil
		for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
			layouts = append(layouts, "2006-1-2 15:04:05"+zone, "2006-1-2 15:04"+zone)
		}
	}
	for _, layout := range layouts {
		if at, err := time.Parse(layout, plain); err == nil {
			return at.UTC(), nil
		}
	}
	if timeStart.MatchString(text) && !strings.ContainsAny(plain[strings.IndexByte(plain, ' '):], "Z+-") {
		return time.Time{}, invalid("%.60q has no zone, and could be in yours, the server's or UTC; write it as 2027-01-01T10:00:00Z or 2027-01-01T10:00:00+08:00", text)
	}
	return time.Time{}, invalid("%.60q is not a time that can be read in only one way; write it as 2027-01-01T10:00:00Z", text)
}
