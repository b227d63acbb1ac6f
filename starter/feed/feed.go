// Package feed has the sources of changes, a file for each. A feed hands dirty keys to a sink, can
// mark all that its source has committed so far, and is told when that work is safe.
//
// To add one, implement Feed, and list it in the starter's newFeeds.
package feed

import (
	"context"

	"github.com/unstale/unstale/starter/watermark"
)

// Feed is a source of changes.
type Feed interface {
	// Run hands changes on until ctx ends. It reports its faults to the starter's Health, and tries again.
	Run(ctx context.Context)
	watermark.Feed
}
