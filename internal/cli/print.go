package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/unstale/unstale/models"
)

func (s *session) printf(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format, args...) }

func present[T any](s *session, value T, print func(T)) {
	if !s.json {
		print(value)
		return
	}
	encoder := json.NewEncoder(s.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
}

// table prints aligned columns, under a header unless that is empty.
func (s *session) table(header string, rows func(row func(...any))) {
	w := tabwriter.NewWriter(s.out, 0, 0, 2, ' ', 0)
	if header != "" {
		_, _ = fmt.Fprintln(w, header)
	}
	rows(func(values ...any) {
		cells := make([]string, len(values))
		for i, value := range values {
			cells[i] = cell(value)
		}
		if header != "" || cells[1] != "-" {
			_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
	})
	_ = w.Flush()
}

// cell spells a value. Keys and causes hold users' text, which must not drive the terminal.
func cell(value any) string {
	text := fmt.Sprint(value)
	switch v := value.(type) {
	case []string:
		text = strings.Join(v, " ")
	case time.Time:
		text = v.Local().Format("2006-01-02 15:04:05")
	case *time.Time:
		text = ""
		if v != nil {
			text = cell(*v)
		}
	case models.Duration:
		text = ""
		if v != 0 {
			text = v.Std().Round(time.Second).String()
		}
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	if text == "" {
		return "-"
	}
	return text
}

func optional(value *float64, format string, scale float64) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(format, *value*scale)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (s *session) printNext(next string) {
	if next != "" {
		_, _ = fmt.Fprintf(s.err, "There are more: add --cursor %s\n", next)
	}
}
