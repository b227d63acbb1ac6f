package models

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration is a time.Duration that reads and prints as people write it: "30m", "1d", "90 seconds".
type Duration time.Duration

var (
	durationTerm  = regexp.MustCompile(`^\s*(\d+\.?\d*|\.\d+)\s*([a-zµ]+)\s*`)
	durationUnits = map[time.Duration][]string{
		time.Nanosecond:    {"ns"},
		time.Microsecond:   {"us", "µs"},
		time.Millisecond:   {"ms"},
		time.Second:        {"s", "sec", "secs", "second", "seconds"},
		time.Minute:        {"m", "min", "mins", "minute", "minutes"},
		time.Hour:          {"h", "hr", "hrs", "hour", "hours"},
		24 * time.Hour:     {"d", "day", "days"},
		7 * 24 * time.Hour: {"w", "week", "weeks"},
	}
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.ToLower(strings.TrimSpace(string(text)))
	total := 0.0
	invalid := fmt.Errorf("%.60q is not a duration; give a number and its unit, such as 500ms, 30s, 15m, 24h or 7d", text)
	if rest == "0" {
		rest = "0s"
	}
	for first := true; first || rest != ""; first = false {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || unitOf(term[2]) == 0 {
			return invalid
		}
		count, _ := strconv.ParseFloat(term[1], 64)
		total += math.Round(count * float64(unitOf(term[2])))
		rest = rest[len(term[0]):]
	}
	if total >= math.MaxInt64 {
		return invalid
	}
	*d = Duration(total)
	return nil
}

func unitOf(name string) time.Duration {
	for unit, names := range durationUnits {
		for _, n := range names {
			if n == name {
				return unit
			}
		}
	}
	return 0
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string { return d.Std().String() }

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }
