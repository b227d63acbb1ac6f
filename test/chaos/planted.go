package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

// plantedWord is in each key of the application's own, and in no row.
const plantedWord = "planted"

// plant writes keys of the application's own under every model's prefix. Each round has new ones,
// which nobody has yet called the application's.
func (r *rig) plant(round int, random *rand.Rand) *testenv.Planted {
	var keys []string
	for _, v := range r.views() {
		for i := range 4 {
			keys = append(keys, fmt.Sprintf("%s:%s-%d-%d", v.model, plantedWord, round, i), fmt.Sprintf("%s:%d:%s-%d", v.model, i, plantedWord, round))
		}
	}
	return testenv.Plant(r.t, r.redis.client, random, keys)
}

// checkPlanted fails if a round has changed a planted key. Redis itself drops them in some faults.
func (r *rig) checkPlanted(planted *testenv.Planted, round []fault) {
	dropsKeys := slices.ContainsFunc(round, func(f fault) bool { return f.target == onRedis && (f.kind == "evict" || f.kind == "flush") })
	if err := planted.Check(context.Background(), dropsKeys); err != nil {
		fmt.Println("\nVIOLATED once: a planted key must not change")
		r.t.Fatalf("%v", err)
	}
	if !dropsKeys {
		r.plantedKept += len(planted.Keys())
	}
}

// settleDoubts does what an operator would after a sweep: it keeps the planted keys that are in
// doubt, and deletes the others. Any call may fail during a fault.
func (r *rig) settleDoubts() {
	for _, model := range textModels {
		path := "/v1/models/" + model + "/doubts"
		selectors := map[string]*models.DoubtSelector{"keep": {}, "delete": {}}
		var listed api.List[api.Doubt]
		_ = r.unstale.next().Try("GET "+path, "", &listed)
		for _, doubt := range listed.Items {
			selector := selectors["delete"]
			if strings.Contains(doubt.Key, plantedWord) {
				selector = selectors["keep"]
			}
			selector.Keys = append(selector.Keys, doubt.Key)
		}
		for verb, selector := range selectors {
			if body, _ := json.Marshal(selector); len(selector.Keys) > 0 {
				_ = r.unstale.next().Try("POST "+path+"/"+verb, string(body), nil)
			}
		}
	}
}
