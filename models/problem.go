package models

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is something wrong with the config or the servers, and how to mend it.
type Problem struct {
	Path    string // of the config field at fault, such as models.order.key
	Message string
	Warning bool // unstale can run all the same
}

// Problems collects all that is wrong, so that one run reports it all.
type Problems []Problem

// Add records a problem that keeps unstale from starting.
func (p *Problems) Add(path, format string, args ...any) {
	*p = append(*p, Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}

// Warn records a problem that does not.
func (p *Problems) Warn(path, format string, args ...any) {
	*p = append(*p, Problem{Path: path, Message: fmt.Sprintf(format, args...), Warning: true})
}

// Fatal reports whether any problem is more than a warning.
func (p Problems) Fatal() bool {
	return slices.ContainsFunc(p, func(p Problem) bool { return !p.Warning })
}

// Unknown words a name that is not among the known ones, with the nearest that is.
func Unknown(what, name string, known []string) string {
	if len(known) == 0 {
		return fmt.Sprintf("unknown %s %.100q", what, name)
	}
	return fmt.Sprintf("unknown %s %.100q; did you mean %q?", what, name, Nearest(name, known))
}

// Nearest returns the one of known, which is not empty, that is spelled most like name.
func Nearest(name string, known []string) string {
	typed := strings.ToLower(name[:min(len(name), 128)])
	distance := func(s string) int { return levenshtein.ComputeDistance(typed, strings.ToLower(s)) }
	return slices.MinFunc(slices.Sorted(slices.Values(known)), func(a, b string) int { return distance(a) - distance(b) })
}

// Invalid is the error of a request that cannot be met as it was put.
type Invalid string

func (i Invalid) Error() string { return string(i) }
