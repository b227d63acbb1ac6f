package ownership

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	// RenewInterval is how often the reader of the log tells Redis that its deployment runs.
	RenewInterval = time.Second
	// peerLife is how long a deployment that has stopped still counts as sharing its keyspaces.
	peerLife = 7 * 24 * time.Hour
)

// Peers knows of the other deployments that use the same Redis. Each describes itself there.
type Peers struct {
	MySQL      *mysql.Primary
	Cache      *cache.Cache
	Catalog    catalog.Catalog
	Deployment models.Deployment
	// Since is when this deployment's state was made.
	Since time.Time

	mu sync.Mutex
	// known outlives a flush of Redis, until the others have described themselves again.
	known map[models.Deployment]*peer
	// decoded holds the descriptions of the last read by their text: each step of a scan reads them again.
	decoded map[string]description
}

// A description is what a deployment says of itself.
type description struct {
	Deployment models.Deployment `json:"deployment"`
	// Server has both the identity and the host of its MySQL: clones can share either.
	Server string           `json:"server"`
	Models []describedModel `json:"models"`
}

type describedModel struct {
	Table    models.TableName `json:"table"`
	Keyspace models.Keyspace  `json:"keyspace"`
}

type peer struct {
	text    string // its description
	server  string
	catalog catalog.Catalog
	ranAt   time.Time
	// overlaps remembers, for each of this deployment's models, which of the peer's can name its keys.
	overlaps map[*catalog.Model]catalog.Catalog
}

func (p *peer) overlapping(m *catalog.Model) catalog.Catalog {
	found, known := p.overlaps[m]
	if !known {
		found = slices.DeleteFunc(slices.Clone(p.catalog), func(theirs *catalog.Model) bool { return !m.Overlaps(theirs) })
		if !isRetired(m) { // which is made anew for each page of its sweep
			p.overlaps[m] = found
		}
	}
	return found
}

func (p *Peers) server() string {
	return p.MySQL.Server().Identity + " at " + p.MySQL.Server().Host
}

// read learns what Redis says of the others, and returns the descriptions that are this
// deployment's own or have expired.
func (p *Peers) read(ctx context.Context) (removable []string, err error) {
	described, err := p.Cache.Deployments(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known == nil {
		p.known = map[models.Deployment]*peer{}
	}
	previous := p.decoded
	p.decoded = map[string]description{}
	for text, millis := range described {
		d, found := previous[text]
		if !found && json.Unmarshal([]byte(text), &d) != nil {
			continue
		}
		p.decoded[text] = d
		ranAt := time.UnixMilli(int64(millis))
		switch last := p.known[d.Deployment]; {
		case d.Deployment == p.Deployment, time.Since(ranAt) > peerLife:
			removable = append(removable, text)
		case last != nil && last.text == text:
			last.ranAt = ranAt
		case last == nil || ranAt.After(last.ranAt):
			p.known[d.Deployment] = &peer{text, d.Server, d.catalog(), ranAt, map[*catalog.Model]catalog.Catalog{}}
		}
	}
	maps.DeleteFunc(p.known, func(_ models.Deployment, other *peer) bool { return time.Since(other.ranAt) > peerLife })
	return removable, nil
}

func (d description) catalog() (configured catalog.Catalog) {
	for _, described := range d.Models {
		if m, err := catalog.FromKeyspace("", described.Keyspace); err == nil {
			m.MainTable = described.Table
			configured = append(configured, m)
		}
	}
	return configured
}

// Renew tells the others that this deployment runs, and which keyspaces it has.
func (p *Peers) Renew(ctx context.Context) error {
	removable, err := p.read(ctx)
	if err != nil {
		return err
	}
	d := description{Deployment: p.Deployment, Server: p.server()}
	for _, m := range p.Catalog {
		d.Models = append(d.Models, describedModel{m.MainTable, m.Keyspace()})
	}
	text, _ := json.Marshal(d)
	return p.Cache.AddDeployment(ctx, string(text), slices.DeleteFunc(removable, func(old string) bool { return old == string(text) }))
}

// Sharing returns the models of other deployments that can name keys of m, from other rows. One that
// followed the same table of the same server, and ended before this one began, is this deployment
// from before its state was lost.
func (p *Peers) Sharing(ctx context.Context, m *catalog.Model) (sharers catalog.Catalog, err error) {
	_, err = p.read(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	// While the shard with the descriptions is down, the last reading serves for the keys of the others.
	if err != nil && (p.known == nil || !p.Cache.DeploymentsAreDown(ctx)) {
		return nil, err
	}
	for _, other := range p.known {
		for _, theirs := range other.overlapping(m) {
			former := other.server == p.server() && other.ranAt.Before(p.Since) && (theirs.MainTable == m.MainTable || isRetired(m))
			if !former {
				sharers = append(sharers, theirs)
			}
		}
	}
	return sharers, nil
}

// MayBeStale takes models that are new to the state, and returns those whose keys were maintained by
// a deployment that is gone. It waits a few seconds if it must see whether another
// deployment runs: the second of two with the same config has nothing to sweep.
func (p *Peers) MayBeStale(ctx context.Context, added catalog.Catalog) (stale catalog.Catalog, err error) {
	if len(added) == 0 {
		return nil, nil
	}
	seen, err := p.Cache.Seen(ctx, added.Fingerprints())
	if err != nil {
		return nil, err
	}
	for i, m := range added {
		if seen[i] {
			stale = append(stale, m)
		}
	}
	before, err := p.lastRuns(ctx, stale)
	if err != nil || len(before) == 0 {
		return stale, err
	}
	if err := wait.Sleep(ctx, 3*RenewInterval); err != nil {
		return nil, err
	}
	after, err := p.lastRuns(ctx, stale)
	return slices.DeleteFunc(stale, func(m *catalog.Model) bool {
		for id, ranAt := range before[m] {
			if after[m][id].Equal(ranAt) {
				return false
			}
		}
		return len(before[m]) > 0
	}), err
}

// lastRuns tells, for each model whose keys other deployments can name, when each of those last ran.
func (p *Peers) lastRuns(ctx context.Context, configured catalog.Catalog) (map[*catalog.Model]map[models.Deployment]time.Time, error) {
	if _, err := p.read(ctx); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	runs := map[*catalog.Model]map[models.Deployment]time.Time{}
	for _, m := range configured {
		for id, other := range p.known {
			if len(other.overlapping(m)) == 0 {
				continue
			}
			if runs[m] == nil {
				runs[m] = map[models.Deployment]time.Time{}
			}
			runs[m][id] = other.ranAt
		}
	}
	return runs, nil
}
