package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/test/chaos/history"
)

// A view reads all of a model's keys, as any language would.
type view struct {
	model             string
	rows              int // behind each key
	parity, unordered bool
	// fetch returns the items of each key that holds a value, by the key's number.
	fetch func(ctx context.Context, keys []string) (map[int][]item, error)
}

func (r *rig) views() []view {
	return []view{
		{model: "row", rows: 1, fetch: r.texts(inEntry(oneItem))},
		{model: "own", rows: 1, fetch: r.texts(oneItem)},
		{model: "doc", rows: 1, fetch: r.texts(inEntry(oneItem))},
		{model: "named", rows: 1, fetch: r.texts(oneItem)},
		{model: "list", rows: groupSize, fetch: r.texts(inEntry(manyItems))},
		{model: "paced", rows: groupSize, fetch: r.texts(inEntry(manyItems))},
		{model: "odd", rows: groupSize, fetch: r.members, parity: true},
		{model: "rank", rows: groupSize, fetch: r.members},
		{model: "gen", rows: groupSize, fetch: r.pages, unordered: true},
	}
}

// audit records all that the cache holds. It stops if Redis does not answer.
func (r *rig) audit(ctx context.Context, name string, final bool) error {
	for _, v := range r.views() {
		keys := make([]string, rowCount/v.rows)
		for i := range keys {
			keys[i] = fmt.Sprint(v.model, ":", i)
		}
		began := r.log.Now()
		found, err := v.fetch(ctx, keys)
		if err != nil {
			return fmt.Errorf("read the keys of %s: %w", v.model, err)
		}
		read := history.Read{Span: r.log.Since(began), Reader: name, Model: v.model, Parity: v.parity, Unordered: v.unordered, Final: final}
		for i, items := range found {
			read.Cells = append(read.Cells, cellsOf(items, i*v.rows, v.rows)...)
		}
		r.recordRead(read)
	}
	return nil
}

// A decoder reads a string key. It reports false for a miss.
type decoder func(text []byte) (items []item, hit bool, err error)

func manyItems(text []byte) (items []item, hit bool, err error) {
	err = json.Unmarshal(text, &items)
	return items, true, err
}

func oneItem(text []byte) ([]item, bool, error) {
	if string(text) == "null" {
		return nil, true, nil
	}
	items := make([]item, 1)
	return items, true, json.Unmarshal(text, &items[0])
}

func inEntry(decode decoder) decoder {
	return func(text []byte) ([]item, bool, error) {
		var entry struct{ Data json.RawMessage }
		if err := json.Unmarshal(text, &entry); err != nil || entry.Data == nil {
			return nil, false, err
		}
		return decode(entry.Data)
	}
}

func (r *rig) texts(decode decoder) func(context.Context, []string) (map[int][]item, error) {
	return func(ctx context.Context, keys []string) (map[int][]item, error) {
		values, err := r.redis.client.MGet(ctx, keys...).Result()
		found := map[int][]item{}
		for i, value := range values {
			if text, present := value.(string); present {
				if items, hit, err := decode([]byte(text)); err != nil {
					r.t.Fatalf("%s holds %s: %v", keys[i], text, err)
				} else if hit {
					found[i] = items
				}
			}
		}
		return found, err
	}
}

func (r *rig) pages(ctx context.Context, keys []string) (map[int][]item, error) {
	generations, err := r.redis.client.MGet(ctx, keys...).Result()
	if err != nil {
		return nil, err
	}
	pages := make([]string, len(keys))
	for group, value := range generations {
		generation, _ := value.(string) // without one there is no page
		pages[group] = pageKey(group, generation)
	}
	return r.texts(manyItems)(ctx, pages)
}

// members reads sets and sorted sets alike: ZUNION gives a set's members a score of 1.
func (r *rig) members(ctx context.Context, keys []string) (map[int][]item, error) {
	pipe, answers := r.redis.client.Pipeline(), make([]*redis.ZSliceCmd, len(keys))
	for i, key := range keys {
		answers[i] = pipe.ZUnionWithScores(ctx, redis.ZStore{Keys: []string{key}})
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	found := map[int][]item{}
	for i, answer := range answers {
		for _, z := range answer.Val() {
			id, err := strconv.Atoi(fmt.Sprint(z.Member))
			testenv.Check(r.t, err)
			found[i] = append(found[i], item{id, int64(z.Score)})
		}
	}
	return found, nil
}
