package refresh

import (
	"context"
	"errors"
	"time"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// replicaWaitLimit is how long one call waits for the replicas.
const replicaWaitLimit = 10 * time.Second

// AwaitReplicas returns once every listed replica has reached the barrier, from when a delete outlasts
// the fills that read them. It fails now and then while one has not, so that the caller can name it.
func (r *Refresher) AwaitReplicas(ctx context.Context, barrier models.Barrier) error {
	for start := time.Now(); ; {
		err := r.MySQL.ReplicasHave(ctx, barrier)
		if !errors.Is(err, mysql.ErrNotYet) || time.Since(start) > replicaWaitLimit {
			return err
		}
		if err := wait.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
