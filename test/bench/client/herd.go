package main

import (
	"context"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/testenv"
)

const (
	herdSize, herdProcesses = 1000, 3
	// herdVariable has Redis's address in the processes that this one starts.
	herdVariable = "UNSTALE_BENCH_HERD"
)

// herdLoads has several processes miss one key at once, and returns how often they loaded it.
func herdLoads(t testenv.T, server *testenv.Redis) int {
	testenv.Check(t, server.Client.FlushAll(ctx).Err())
	self, err := os.Executable()
	testenv.Check(t, err)
	running, stop := context.WithCancel(ctx)
	t.Cleanup(stop)
	var processes errgroup.Group
	for range herdProcesses {
		cmd := exec.CommandContext(running, self)
		cmd.Env = append(os.Environ(), herdVariable+"="+server.Address())
		cmd.Stderr = os.Stderr
		processes.Go(cmd.Run)
	}
	testenv.Check(t, processes.Wait())
	loads, err := server.Client.Get(ctx, "loads").Int()
	testenv.Check(t, err)
	return loads
}

// stampede is one process's share. No load ends before every caller has set out, so none finds
// the key filled when it starts.
func stampede(t testenv.T, address string) {
	rdb := redis.NewClient(&redis.Options{Addr: address})
	options := ordersAt("herd:")
	load := options.Load
	options.Load = func(ctx context.Context, ids []int) ([]order, error) {
		testenv.Check(t, rdb.Incr(ctx, "loads").Err())
		for started := 0; started < herdSize && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			started, _ = rdb.Get(ctx, "started").Int()
		}
		return load(ctx, ids)
	}
	orders := open(t, rdb, options)
	process, err := rdb.Incr(ctx, "processes").Result()
	testenv.Check(t, err)
	var callers errgroup.Group
	for i := process - 1; i < herdSize; i += herdProcesses {
		callers.Go(func() error {
			if err := rdb.Incr(ctx, "started").Err(); err != nil {
				return err
			}
			_, err := orders.Get(ctx, 1)
			return err
		})
	}
	testenv.Check(t, callers.Wait())
}
