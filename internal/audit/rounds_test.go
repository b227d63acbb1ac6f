package audit

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models/catalog"
)

func TestAStuckOrFailingModelStopsNoOtherCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all []*catalog.Model
		for _, name := range []string{"stuck", "failing", "healthy"} {
			all = append(all, &catalog.Model{Spec: catalog.Spec{Name: name}})
		}
		begun := make(chan string, 10)
		unstuck := make(chan struct{})
		check := func(m *catalog.Model) error {
			begun <- m.Name
			switch m.Name {
			case "stuck":
				<-unstuck
				return errors.New("late")
			case "failing":
				return errors.New("broken")
			}
			return nil
		}
		var c checks
		first := c.start(t.Context(), all, check)
		require.EqualError(t, c.start(t.Context(), all, check)(), "failing: broken")
		close(unstuck)
		require.EqualError(t, first(), "stuck: late\nfailing: broken")
		require.Error(t, c.start(t.Context(), all[:1], check)())
		for _, want := range []string{"stuck", "failing", "healthy", "failing", "healthy", "stuck"} {
			require.Equal(t, want, <-begun)
		}
	})
}
