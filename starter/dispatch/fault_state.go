package dispatch

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/unstale/unstale/models"
)

// faultState says whether one of a model's queues is stuck, and why.
type faultState struct {
	model string
	log   *slog.Logger

	mu    sync.Mutex
	fault *models.Fault
	cause string // of the last fault, even if that has ended
	// A fault that began no later than lastingIfBegunBy is lasting: see isLasting.
	lastingIfBegunBy time.Time
}

// set records a fault in place of any other or, given nil, that the queue works.
func (f *faultState) set(fault *models.Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replace(fault)
}

// forget drops the fault without saying that it has ended.
func (f *faultState) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = nil
}

// begin records a fault unless there is one, which its retries have described better by now.
func (f *faultState) begin(fault models.Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fault == nil {
		f.replace(&fault)
	}
}

func (f *faultState) replace(fault *models.Fault) {
	if fault == nil {
		if f.fault != nil {
			f.log.Info("a model is no longer stuck", "model", f.model)
		}
		f.fault = nil
		return
	}
	next := *fault
	next.Cause = strings.TrimPrefix(next.Cause, f.model+": ") // whoever shows it names the model
	if f.fault != nil {
		next.Since = f.fault.Since
	} else {
		next.Since = time.Now().UTC()
		f.log.Warn("a model is stuck, and the others go on without it", "model", f.model, "cause", next.Cause, "workflow", next.Workflow)
	}
	f.fault = &next
	f.cause = next.Cause
}

// retryingIn records that Temporal is running the workflow that may end the fault.
func (f *faultState) retryingIn(workflow string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fault != nil {
		f.replace(&models.Fault{Cause: f.fault.Cause, Workflow: workflow})
	}
}

// stillSlow records that a retry has succeeded, but too slowly to end the fault, which is thus a lasting one.
func (f *faultState) stillSlow(cause string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fault != nil {
		f.replace(&models.Fault{Cause: cause, Workflow: f.fault.Workflow})
		f.lastingIfBegunBy = time.Now()
	}
}

// assumeEnded ends the fault without proof. One that begins within the given time is a lasting one.
func (f *faultState) assumeEnded(within time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replace(nil)
	f.lastingIfBegunBy = time.Now().Add(within)
}

// isLasting reports whether the queue has a fault that another model's recovery is unlikely to end:
// its retries are too slow, or it failed again after such a recovery.
func (f *faultState) isLasting() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fault != nil && !f.fault.Since.After(f.lastingIfBegunBy)
}

// current returns the fault, which must not be changed, or nil.
func (f *faultState) current() *models.Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fault
}

func (f *faultState) lastCause() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cause
}
