package dispatch

import (
	"context"
	"maps"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/batcher"
)

// divertDownShards moves the keys whose Cluster shard is down out of changes, into a queue for each
// such shard. The model's other keys then keep their usual delay.
func (d *Dispatcher) divertDownShards(ctx context.Context, model string, changes batcher.Changes) error {
	if len(d.Shards.DownShards()) == 0 {
		return nil
	}
	byShard := map[string]models.Dirty{}
	for scope, keys := range changes.Dirty {
		if scope.Kind != models.Keys {
			continue
		}
		for key := range keys {
			shard := d.Shards.DownShardOf(ctx, key)
			if shard == "" {
				continue
			}
			if byShard[shard] == nil {
				byShard[shard] = models.Dirty{}
			}
			byShard[shard].In(scope).Take(key, keys)
			delete(keys, key)
		}
	}
	maps.DeleteFunc(changes.Dirty, func(_ models.Scope, keys models.KeySet) bool { return len(keys) == 0 })
	for shard, dirty := range byShard {
		q := d.shardQueue(model, shard)
		q.fault.begin(models.Fault{Cause: "the Redis shard at " + shard + " does not answer"})
		if err := q.add(ctx, changes.With(dirty)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dispatcher) shardQueue(model, shard string) *modelQueue {
	id := queueID{purpose: forShard, model: model, shard: shard}
	return getQueue(d, id, func() *modelQueue { return d.newWorkflowQueue(id, "keys of "+model+" on the Redis shard at "+shard) })
}
