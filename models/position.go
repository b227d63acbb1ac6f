package models

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position is a place in a server's binlog, between two transactions.
type Position struct {
	Server string `json:"server,omitempty"` // its UUID
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
	// Created tells this file from a later one of the same name, after a reset or a restore.
	Created uint32 `json:"created,omitempty"`
	// GTIDs is the set of transactions before this place, if the server gives them ids.
	GTIDs string `json:"gtids,omitempty"`
}

// ParsePosition reads "binlog.000042:1234". A file's name alone means its start.
func ParsePosition(text string) (Position, error) {
	file, offset, hasOffset := strings.Cut(strings.TrimSpace(text), ":")
	n, err := strconv.ParseUint(offset, 10, 32)
	if !strings.Contains(file, ".") || hasOffset && err != nil {
		return Position{}, fmt.Errorf("%.100q is not a binlog position; write it as binlog.000042:1234", text)
	}
	return Position{File: file, Offset: max(n, 4)}, nil
}

func (p Position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// Compare orders two positions of one server.
func (p Position) Compare(o Position) int {
	return cmp.Or(CompareKeys(p.File, o.File), cmp.Compare(p.Offset, o.Offset))
}

// Barrier is a point in the primary's log that a replica can be asked about. One field is set.
type Barrier struct {
	GTIDs        string `json:"gtids,omitempty"`
	MariaDBGTIDs string `json:"mariadb_gtids,omitempty"`
	// Marker is the value of the marker row, and Position stands in while that row is missing.
	Marker   int64     `json:"marker,omitempty"`
	Position *Position `json:"position,omitempty"`
}
