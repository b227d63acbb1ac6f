package main

import "testing"

// The mutants take minutes, and CI does not run them. This finds one that the code has left behind.
func TestEveryEditAppliesExactlyOnce(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.without, func(t *testing.T) { m.overlay(t) })
	}
}
