package main

import (
	"fmt"
	"slices"
	"strings"
)

// A setup is a way to deploy. Each differs from the first in one respect.
type setup struct {
	name      string
	instances int
	cluster   bool
	gtids     bool
	// share is its part of the default numbers of faults and commits.
	share float64
}

var setups = []setup{
	{name: "sentinel", instances: 1, gtids: true, share: 1},
	{name: "instances", instances: 2, gtids: true, share: 0.25},
	{name: "cluster", instances: 1, cluster: true, gtids: true, share: 0.25},
	{name: "nogtids", instances: 1, share: 0.25},
}

func allSetups() string {
	var names []string
	for _, s := range setups {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

// parseSetups reads a list with commas.
func parseSetups(list string) (chosen []setup, err error) {
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(setups, func(s setup) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no setup %q; choose from %s", name, allSetups())
		}
		chosen = append(chosen, setups[i])
	}
	return chosen, nil
}
