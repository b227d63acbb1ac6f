package activities

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	purgePage     = 200
	purgeParallel = 8
	maxRetryAfter = time.Hour
)

// purgeClient follows no redirect, which could take the headers' secrets elsewhere.
var purgeClient = &http.Client{
	Timeout:       10 * time.Second,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: purgeParallel, IdleConnTimeout: time.Minute},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A setback is a call's failure that may pass.
type setback struct {
	error
	retryAfter time.Duration
}

// PurgeURLs calls the URLs of a page of an entry's owed keys, and reports whether the page was
// full. After a setback it begins no more calls, and fails.
func (a *Activities) PurgeURLs(ctx context.Context, entry models.PurgeEntry) (more bool, err error) {
	defer heartbeat(ctx)()
	m := a.Catalog.Named(entry.Model)
	if m == nil || entry.Index >= len(m.Purgers) {
		return false, temporal.NewNonRetryableApplicationError("this worker's config has no "+entry.String(), models.RefusedError, nil)
	}
	page, err := a.Store.PendingPurges(ctx, entry, purgePage)
	if err != nil {
		return false, err
	}
	var mu sync.Mutex
	var done, failed []store.PendingPurge
	var rejects []models.Reject
	var worst setback
	calls, going := errgroup.WithContext(ctx)
	calls.SetLimit(purgeParallel)
	for _, owed := range page {
		calls.Go(func() error {
			if going.Err() != nil {
				return nil
			}
			err, result := callPurge(ctx, m.Purgers[entry.Index], string(owed.RawKey)), "purged"
			defer func() { a.Metrics.Purges.WithLabelValues(m.Name, result).Inc() }()
			mu.Lock()
			defer mu.Unlock()
			if s, passing := errors.AsType[setback](err); passing {
				failed, worst, result = append(failed, owed), setback{s.error, max(s.retryAfter, worst.retryAfter)}, "retried"
				return err
			}
			if done = append(done, owed); err != nil {
				rejects, result = append(rejects, models.Reject{Kind: "purge", Subject: fmt.Sprintf("%s for %+.200q", entry, owed.RawKey), Cause: err.Error()}), "rejected"
			}
			return nil
		})
	}
	_ = calls.Wait() // its error is in worst
	if len(rejects) > 0 {
		a.Log.Error("purge calls were rejected; GET /v1/rejects lists them", "count", len(rejects), "first", rejects[0].Subject, "cause", rejects[0].Cause)
	}
	if err = a.Store.AddRejects(ctx, rejects); err == nil {
		err = a.Store.FinishPurges(ctx, done, failed)
	}
	if worst.error == nil {
		return len(page) == purgePage, err
	}
	if infoOf(ctx).Attempt%alertAttempts == 0 {
		a.Log.Error("purge calls keep failing, and will be retried", "entry", entry.String(), "error", worst.error)
	}
	return false, temporal.NewApplicationErrorWithOptions(fmt.Sprintf("%s: %v", entry, worst.error), "", temporal.ApplicationErrorOptions{NextRetryDelay: worst.retryAfter})
}

// callPurge makes one call. Its errors hold no URL, header or word of the server's.
func callPurge(ctx context.Context, p *catalog.Purger, key string) error {
	address, headers, err := p.Render(key)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, p.Method, address, nil)
	if err != nil {
		return errors.New("the URL is not valid")
	}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	res, err := purgeClient.Do(req)
	if err != nil {
		return setback{error: discreet(err)}
	}
	defer func() { _ = res.Body.Close() }()
	_, _ = io.CopyN(io.Discard, res.Body, 64<<10) // so that the connection is used again
	answer := fmt.Errorf("the answer was %d %s", res.StatusCode, http.StatusText(res.StatusCode))
	switch status := res.StatusCode; {
	case status/100 == 2, status == http.StatusNotFound, status == http.StatusGone, status == http.StatusPreconditionFailed:
		return nil // or the cache says that it has no such entry
	case status/100 == 5, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		status == http.StatusUnauthorized, status == http.StatusForbidden: // a new secret mends these
		return setback{answer, retryAfter(res.Header.Get("Retry-After"))}
	default:
		return answer
	}
}

// discreet keeps the causes that cannot quote a URL or a server's answer.
func discreet(err error) error {
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return e
	}
	if os.IsTimeout(err) {
		return fmt.Errorf("there was no answer in %s", purgeClient.Timeout)
	}
	return errors.New("the connection broke, or the answer was not HTTP")
}

// retryAfter reads a number of seconds or a date, and gives zero for anything else.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	at, _ := http.ParseTime(header)
	return min(max(time.Until(at), 0), maxRetryAfter)
}
