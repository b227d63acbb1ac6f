package testenv

import (
	"fmt"
	"strings"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/unstale/unstale/internal/process"
)

// Link is a toxiproxy in front of a server. It also stands in for an address that can be moved.
type Link struct {
	t     T
	proxy *toxiproxy.Proxy
}

// StartLink starts a sound link.
func StartLink(t T, upstream string) *Link {
	t.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(prometheus.NewRegistry()), zerolog.Nop())
	l := &Link{t, toxiproxy.NewProxy(server, upstream, process.Loopback(FreePort(t)), upstream)}
	Check(t, l.proxy.Start())
	t.Cleanup(l.proxy.Stop)
	return l
}

// Address is the link's own.
func (l *Link) Address() string { return l.proxy.Listen }

// Cut closes every connection, and refuses new ones until Mend.
func (l *Link) Cut() { l.proxy.Stop() }

// Silence discards all that the server sends, until Mend.
func (l *Link) Silence() { l.add("timeout", `"timeout":0`) }

// Delay delays what the server sends.
func (l *Link) Delay(milliseconds int) { l.add("latency", fmt.Sprint(`"latency":`, milliseconds)) }

// CutAfter closes each connection once the server has sent so many more bytes, until Mend.
func (l *Link) CutAfter(bytes int) { l.add("limit_data", fmt.Sprint(`"bytes":`, bytes)) }

func (l *Link) add(toxic, attributes string) {
	l.t.Helper()
	_, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type":%q,"attributes":{%s}}`, toxic, attributes)))
	Check(l.t, err)
}

// Mend closes every connection, and makes the link sound again.
func (l *Link) Mend() { l.Move(l.proxy.Upstream) }

// Move is Mend, to another server.
func (l *Link) Move(upstream string) {
	l.t.Helper()
	l.proxy.Stop()
	l.proxy.Toxics = toxiproxy.NewToxicCollection(l.proxy)
	l.proxy.Upstream = upstream
	Check(l.t, l.proxy.Start())
}
