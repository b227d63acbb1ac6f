package refresh

import (
	"context"

	"github.com/unstale/unstale/client/shared/cache"
)

const (
	// ScanStep is the most keys that one SCAN looks at.
	ScanStep = 2000
	// ScanRate is how many keys one instance's scans may look at in a second.
	ScanRate = 500_000
)

// Scan says which keys to look for in Redis, and how fast.
type Scan struct {
	Glob string
	// Step is how many keys each SCAN looks at, up to ScanStep.
	Step int
	// Unlimited exempts the scan from ScanRate.
	Unlimited bool
	// SkipDown has it scan the shards that are up, and only then fail for those that are down.
	SkipDown bool
}

// Scan visits keys from a cursor on, until visit wants no more or the cursor that it returns is Done.
func (r *Refresher) Scan(ctx context.Context, from cache.Cursor, scan Scan, visit func(keys []string) (more bool, err error)) (cache.Cursor, error) {
	open := r.Cache.Scanner
	if scan.SkipDown {
		open = r.Cache.ReachableScanner
	}
	scanner, err := open(ctx, from)
	if err != nil {
		return from, err
	}
	for more := true; more && !scanner.Done; {
		keys, err := scanner.Next(ctx, scan.Glob, scan.Step)
		if err != nil {
			return from, err
		}
		if more, err = visit(keys); err != nil {
			return from, err
		}
		if scanner.Done { // this starts again unless the shards are still those that the scan began on
			scanner, err = open(ctx, scanner.Cursor)
		} else if !scan.Unlimited {
			err = r.scans.WaitN(ctx, scan.Step)
		}
		if err != nil {
			return from, err
		}
	}
	return scanner.Cursor, scanner.Skipped
}
