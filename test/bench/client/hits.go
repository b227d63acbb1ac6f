package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/client"
	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/testenv"
)

const (
	hotKeys = 1000
	// turns is how often the contenders alternate within a run, so that noise falls on all alike.
	turns = 20
)

type order struct {
	ID         int    `json:"id"`
	UserID     int    `json:"user_id"`
	MerchantID int    `json:"merchant_id"`
	Status     string `json:"status"`
	Amount     string `json:"amount"`
	Note       string `json:"note"`
	Version    int64  `json:"version"`
	UpdatedAt  string `json:"updated_at"`
}

func ordersAt(prefix string) client.Options[int, order] {
	return client.Options[int, order]{
		Tier: client.Seconds,
		Key:  func(id int) string { return prefix + strconv.Itoa(id) },
		ID:   func(o order) int { return o.ID },
		Load: func(_ context.Context, ids []int) (orders []order, err error) {
			for _, id := range ids {
				orders = append(orders, order{id, 81234, 512, "PAID", "199.00", "Leave it with the neighbour at number twelve, and ring twice", 57, "2027-01-01T10:00:00Z"})
			}
			return orders, nil
		},
	}
}

func open(t testenv.T, rdb *redis.Client, options client.Options[int, order]) *client.Cache[int, order] {
	orders, err := client.New(rdb, options)
	testenv.Check(t, err)
	return orders
}

// reportHits compares one caller's hits with a GET and a json.Unmarshal of the plain row.
func reportHits(t testenv.T, rdb *redis.Client) {
	own, local := ordersAt("plain:"), ordersAt("entry:")
	own.Format = client.JSON[order]()
	local.LocalSize = 2 * hotKeys
	plain, inProcess := open(t, rdb, own), open(t, rdb, local)
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() { _ = inProcess.Run(running) }()
	go func() { // the service's heartbeat
		for service := cache.New(rdb, time.Second); service.Broadcast(running, nil) == nil; {
			time.Sleep(500 * time.Millisecond)
		}
	}()
	testenv.Eventually(t, func() error {
		if _, err := inProcess.Get(ctx, 0); err != nil || inProcess.Stats().LocalHits > 0 {
			return err
		}
		return fmt.Errorf("nothing is kept in process: %+v", inProcess.Stats())
	})
	bare := func(ctx context.Context, id int) (o order, err error) {
		value, err := rdb.Get(ctx, own.Key(id)).Bytes()
		if err == nil {
			err = json.Unmarshal(value, &o)
		}
		return o, err
	}
	contenders := []struct {
		name, target string
		get          func(context.Context, int) (order, error)
		passes       int
	}{
		{"Bare GET and decode", "", bare, 1},
		{"Redis hit, own format", " (target 0.9x)", plain.Get, 1},
		{"Redis hit, entry", " (target 0.9x)", open(t, rdb, ordersAt("entry:")).Get, 1},
		{"In-process hit", " (target 50x)", inProcess.Get, 50},
	}
	for _, c := range contenders[1:] {
		timeReads(t, c.get, 2)
	}
	rates := make([][]float64, len(contenders))
	for range runs {
		spent := make([]time.Duration, len(contenders))
		for range turns {
			for i, c := range contenders {
				spent[i] += timeReads(t, c.get, c.passes)
			}
		}
		for i, c := range contenders {
			rates[i] = append(rates[i], float64(turns*c.passes*hotKeys)/spent[i].Seconds())
		}
	}
	for i, c := range contenders {
		fmt.Printf("%-22s %9.0f reads a second %7.2fx%s\n", c.name, median(rates[i]), median(rates[i])/median(rates[0]), c.target)
	}
}

func timeReads(t testenv.T, get func(context.Context, int) (order, error), passes int) time.Duration {
	start := time.Now()
	for i := range passes * hotKeys {
		if o, err := get(ctx, i%hotKeys); err != nil || o.ID != i%hotKeys {
			t.Fatalf("read order %d: got %d, %v", i%hotKeys, o.ID, err)
		}
	}
	return time.Since(start)
}
