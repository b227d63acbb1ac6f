package gormplugin

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"
)

func TestAnImageHasValuesAsMySQLPrintsThem(t *testing.T) {
	at := time.Date(2027, 1, 2, 3, 4, 5, 600e6, time.UTC)
	row := &image{
		columns: []string{"at", "bits", "blob", "day", "name", "null"},
		values: []any{
			plain(at, "DATETIME"), plain([]byte{1, 2}, "BIT"), plain([]byte{0xff}, "VARBINARY"),
			plain(at, "DATE"), plain([]byte("bob"), "VARCHAR"), plain(nil, "INT"),
		},
	}
	want := Row{"at": "2027-01-02 03:04:05.6", "bits": "258", "blob": "\xff", "day": "2027-01-02", "name": "bob"}
	if got := row.row(); !maps.Equal(got, want) {
		t.Errorf("the row is %q, want %q", got, want)
	}
	const wantJSON = `{"at":"2027-01-02 03:04:05.6","bits":258,"blob":"/w==","day":"2027-01-02","name":"bob","null":null}`
	if got, err := json.Marshal(row); string(got) != wantJSON {
		t.Errorf("the JSON is %s (%v), want %s", got, err, wantJSON)
	}
}

func TestInvalidateReturnsEvenIfTheApplicationHangs(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	p := &Plugin{Invalidate: func(context.Context, []Change) error {
		<-release
		return nil
	}}
	canceled, cancel := context.WithCancel(context.Background())
	cancel() // the commit has happened, so the caller's context no longer counts
	if err := p.invalidate(canceled, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestAPluginWithoutTablesIsRefused(t *testing.T) {
	if err := (&Plugin{}).Initialize(nil); err == nil || !strings.Contains(err.Error(), "lists no table") {
		t.Errorf("got %v", err)
	}
}
