package main

import (
	"sync"
	"time"
)

// A race is what readers and one writer do to a cell's keys.
type race struct {
	name string
	run  func(*cell)
}

var races = []race{
	{"A slow reader writes back an old value", func(c *cell) {
		var loaded, readers sync.WaitGroup
		committed := make(chan struct{})
		for i, id := range c.ids {
			loaded.Add(1)
			readers.Go(func() {
				c.read(id, false, func() {
					loaded.Done()
					<-committed
					time.Sleep(c.spread(i, c.longestStall))
				})
			})
		}
		loaded.Wait()
		c.commit()
		c.delete(c.redis)
		close(committed)
		c.deleteAgain()
		readers.Wait()
	}},
	{"A refill from the lagging replica", func(c *cell) {
		c.warm()
		c.commit()
		c.delete(c.redis)
		var readers sync.WaitGroup
		for i, id := range c.ids {
			readers.Go(func() {
				time.Sleep(c.spread(i, c.replicaDelay))
				c.read(id, true, func() {})
			})
		}
		c.deleteAgain()
		readers.Wait()
	}},
	{"The delete fails", func(c *cell) {
		c.warm()
		c.commit()
		c.delete(c.closedRedis)
		c.deleteAgain()
	}},
	{"The writer dies after its commit", func(c *cell) {
		c.warm()
		c.commit()
	}},
}
