// Command client measures the Go client on a real Redis, and prints medians of three runs.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/unstale/unstale/internal/testenv"
)

const runs = 3

var ctx = context.Background()

func main() {
	script := testenv.NewScript(func() int { return 1 })
	if address := os.Getenv(herdVariable); address != "" {
		stampede(script, address)
		script.Exit(0)
	}
	server := testenv.StartRedis(script)
	reportHits(script, server.Client)
	var loads []float64
	for range runs {
		loads = append(loads, float64(herdLoads(script, server)))
	}
	fmt.Printf("Loads for %d concurrent misses from %d processes: %.0f (each run: %v; target 1)\n", herdSize, herdProcesses, median(loads), loads)
	script.Exit(0)
}

func median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }
