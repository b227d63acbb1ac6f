package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unstale/unstale/models"
)

const (
	minFallbackAfter = 100 * time.Millisecond
	minSlowRefresh   = 100 * time.Millisecond
)

// check finds what is wrong with fields that were each readable alone.
func (c *Config) check(problems *models.Problems) {
	database := func(path string, u URL) {
		if u.Scheme != "mysql" || len(u.Hosts) != 1 || u.Path == "" {
			problems.Add(path, "write it as mysql://user:password@host:3306/database")
		}
		for name := range u.Query {
			if mode := u.Query.Get(name); name != "tls" || !slices.Contains([]string{"true", "false", "skip-verify"}, mode) {
				problems.Add(path, "the only parameter is tls=true, tls=false or tls=skip-verify; remove %q", name)
			}
		}
	}
	database("mysql.url", c.MySQL.URL)
	for i, u := range c.MySQL.Replicas {
		database(fmt.Sprintf("mysql.replicas.%d", i), u)
	}
	if c.State.URL.Scheme != "" {
		database("state.url", c.State.URL)
	}
	u := c.Redis.URL
	if _, err := strconv.ParseUint(u.Path, 10, 16); u.Scheme != "redis" && u.Scheme != "rediss" || u.Path != "" && err != nil || len(u.Query) > 0 {
		problems.Add("redis.url", "write it as redis://user:password@host:6379/0, or rediss:// for TLS; the user, password and database are optional")
	}
	if _, _, err := net.SplitHostPort(c.API.Listen); err != nil {
		problems.Add("api.listen", "write it as host:port, such as 127.0.0.1:8080")
	}
	if t := c.API.TLS; t != nil && (t.Cert == "" || t.Key == "") {
		problems.Add("api.tls", "give both cert and key, each the path of a PEM file")
	}
	if c.API.ReadToken != "" && c.API.ReadToken == c.API.Token {
		problems.Add("api.read_token", "is the same as api.token; give it another value")
	}
	if _, _, err := net.SplitHostPort(c.Temporal.Address); c.Temporal.Address != "" && (err != nil || strings.Contains(c.Temporal.Address, "/")) {
		problems.Add("temporal.address", "write it as host:port, such as 127.0.0.1:7233")
	}
	for _, field := range []struct {
		path  string
		value int64
	}{
		{"mysql.query_timeout", int64(c.MySQL.QueryTimeout)}, {"mysql.connections", int64(c.MySQL.Connections)},
		{"limits.value_size", int64(c.Limits.ValueSize)}, {"limits.members", int64(c.Limits.Members)},
		{"limits.lookup_keys", int64(c.Limits.LookupKeys)}, {"jobs.rate_limit", int64(c.Jobs.RateLimit)},
		{"mysql.replica_wait", int64(c.MySQL.ReplicaWait)}, {"proof.interval", int64(c.Proof.Interval)},
	} {
		if field.value <= 0 {
			problems.Add(field.path, "must be more than zero")
		}
	}
	if c.Limits.SlowRefresh.Std() < minSlowRefresh {
		problems.Add("limits.slow_refresh", "must be at least %s, or ordinary refreshes would count as stuck", minSlowRefresh)
	}
	if c.Temporal.FallbackAfter.Std() < minFallbackAfter {
		problems.Add("temporal.fallback_after", "must be at least %s, or Temporal's ordinary delays would count as outages", minFallbackAfter)
	}
	c.Sources.check(problems)
	if len(c.Models) == 0 {
		problems.Add("models", "there is no model; add one with a table, a key and a strategy")
	}
}
