package workflows

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/models"
)

// A take is one successful call of TakeSignalsActivity.
type take struct {
	takenBefore int
	bodies      []string
}

type inboxFixture struct {
	*fixture
	takes []take
}

// newInboxFixture mocks a store that fails so many times first.
func newInboxFixture(t *testing.T, failures int) *inboxFixture {
	f := &inboxFixture{fixture: newFixture(t)}
	fail := failFirst(failures)
	f.RegisterActivityWithOptions(func(takenBefore int, bodies [][]byte) error {
		if err := fail(); err != nil {
			return err
		}
		call := take{takenBefore: takenBefore}
		for _, body := range bodies {
			call.bodies = append(call.bodies, string(body))
		}
		f.takes = append(f.takes, call)
		return nil
	}, activity.RegisterOptions{Name: models.TakeSignalsActivity})
	return f
}

// send signals the numbers from first to last, which reach the workflow together.
func (f *inboxFixture) send(first, last int) {
	for n := first; n < last; n++ {
		f.SignalWorkflowSkippingWorkflowTask(models.ChangeSignal, n)
	}
	f.SignalWorkflow(models.ChangeSignal, last)
}

// runForAnHour runs the inbox, and cancels it then. It must not end by itself.
func (f *inboxFixture) runForAnHour(in models.Inbox) {
	f.t.Helper()
	f.at(time.Hour, f.CancelWorkflow)
	err := run(f.fixture, models.InboxWorkflow, in)
	require.True(f.t, temporal.IsCanceledError(err), err)
}

func (f *inboxFixture) backlog() models.Inbox {
	return query[models.Inbox](f.fixture, models.BacklogQuery)
}

func numerals(first, last int) (texts []string) {
	for n := first; n <= last; n++ {
		texts = append(texts, fmt.Sprint(n))
	}
	return texts
}

func TestInboxPassesOnSignalsInOrderAndCountsThemOverItsRuns(t *testing.T) {
	f := newInboxFixture(t, 0)
	f.at(time.Minute, func() { f.send(1, 2) })
	f.at(2*time.Minute, func() { f.send(3, 3) })
	f.at(3*time.Minute, func() { require.Equal(t, models.Inbox{Taken: 43}, f.backlog()) })
	f.runForAnHour(models.Inbox{Taken: 40})
	require.Equal(t, []take{{40, []string{"1", "2"}}, {42, []string{"3"}}}, f.takes)
	require.Equal(t, []string{"local TakeSignals at 1m0s", "local TakeSignals at 2m0s"}, f.attempts)
}

func TestInboxPassesOnASignalThatIsNotJSON(t *testing.T) {
	f := newInboxFixture(t, 0)
	f.at(time.Minute, func() { f.SignalWorkflow(models.ChangeSignal, []byte("not JSON")) })
	f.runForAnHour(models.Inbox{})
	require.Equal(t, []take{{0, []string{"not JSON"}}}, f.takes)
}

func TestInboxSplitsABurst(t *testing.T) {
	f := newInboxFixture(t, 0)
	f.at(time.Minute, func() { f.send(1, 450) })
	f.runForAnHour(models.Inbox{})
	require.Equal(t, []take{{0, numerals(1, 200)}, {200, numerals(201, 400)}, {400, numerals(401, 450)}}, f.takes)
}

func TestInboxKeepsItsSignalsAndShowsTheCauseWhileTheStoreFails(t *testing.T) {
	f := newInboxFixture(t, 10)
	var memos []string
	f.OnUpsertMemo(mock.Anything).Run(func(args mock.Arguments) {
		memos = append(memos, fmt.Sprint(args.Get(0).(map[string]any)[models.RetryingMemo], " at ", f.elapsed()))
	}).Return(nil)
	f.at(time.Second, func() { f.send(1, 2) })
	f.at(40*time.Second, func() { f.send(3, 3) })
	f.at(41*time.Second, func() { require.Equal(t, models.Inbox{Waiting: 3}, f.backlog()) })
	f.runForAnHour(models.Inbox{})

	require.Equal(t, []take{{0, []string{"1", "2"}}, {2, []string{"3"}}}, f.takes)
	require.Equal(t, []string{"local TakeSignals at 1s", "local TakeSignals at 1.2s", "local TakeSignals at 1.6s"}, f.attempts[:3])
	require.Equal(t, []string{"local TakeSignals at 52s", "local TakeSignals at 1m22s", "local TakeSignals at 1m52s"}, f.attempts[8:11])
	require.Len(t, memos, 2)
	require.Regexp(t, errTransient.Error()+".* at 1s$", memos[0])
	require.Equal(t, "<nil> at 1m52s", memos[1])
}

func TestInboxContinuesAsNewOnlyOnceNoSignalIsWaiting(t *testing.T) {
	f := newInboxFixture(t, 0)
	for n := 1; n < 100; n++ {
		f.at(time.Duration(n)*time.Minute, func() { f.send(n, n) })
	}
	f.at(100*time.Minute, func() { f.send(100, 350) }) // more than the last round can take
	require.Error(t, run(f.fixture, models.InboxWorkflow, models.Inbox{Taken: 1000}))
	require.Equal(t, models.Inbox{Taken: 1350}, nextInput[models.Inbox](f.fixture, models.InboxWorkflow))
	require.Equal(t, take{1299, numerals(300, 350)}, f.takes[len(f.takes)-1])
}
