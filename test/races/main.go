// Command races runs the classic cache races on a real primary and a delayed replica, against four
// ways of keeping a cache, and prints how many keys stay stale and for how long.
package main

import (
	"fmt"
	"time"

	"github.com/unstale/unstale/internal/testenv"
)

func main() {
	script := testenv.NewScript(func() int { return 1 })
	p := plan{keys: 20, replicaDelay: 2 * time.Second, longestStall: 6 * time.Second, linger: 3 * time.Second}
	table := run(script, p)

	fmt.Printf("Of %d keys in each cell: how many stay stale until their TTL, and the longest that any other was stale.\n\n| Race |", p.keys)
	for _, a := range approaches {
		fmt.Printf(" %s |", a.name)
	}
	fmt.Println("\n|---|---|---|---|---|")
	code := 0
	for r, row := range table {
		fmt.Printf("| %s |", races[r].name)
		for _, result := range row {
			fmt.Printf(" %s |", result)
		}
		fmt.Println()
		if row[len(row)-1].stay > 0 {
			code = 1
		}
	}
	script.Exit(code)
}
