package purge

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
	"time"

	"github.com/unstale/unstale/models/catalog"
)

const maxRetryAfter = time.Hour

// client follows no redirect, which could take the headers' secrets elsewhere.
var client = &http.Client{
	Timeout:       10 * time.Second,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallelCalls, IdleConnTimeout: time.Minute},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Temporary is a call's failure that may pass.
type Temporary struct {
	Err error
	// RetryAfter is how long the server asked to be left alone, or zero.
	RetryAfter time.Duration
}

func (t Temporary) Error() string { return t.Err.Error() }

// call makes one call. Its errors quote no URL, header or word of the server's.
func call(ctx context.Context, p *catalog.Purger, key string) error {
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
	res, err := client.Do(req)
	if err != nil {
		return Temporary{Err: discreet(err)}
	}
	defer func() { _ = res.Body.Close() }()
	_, _ = io.CopyN(io.Discard, res.Body, 64<<10) // so that the connection is used again
	answer := fmt.Errorf("the answer was %d %s", res.StatusCode, http.StatusText(res.StatusCode))
	switch status := res.StatusCode; {
	case status/100 == 2, status == http.StatusNotFound, status == http.StatusGone, status == http.StatusPreconditionFailed:
		return nil // or the cache says that it has no such entry
	case status/100 == 5, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		status == http.StatusUnauthorized, status == http.StatusForbidden: // a new secret mends these
		return Temporary{answer, retryAfter(res.Header.Get("Retry-After"))}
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
		return fmt.Errorf("there was no answer in %s", client.Timeout)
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
