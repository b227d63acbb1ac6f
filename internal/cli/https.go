package cli

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"strings"

	"github.com/unstale/unstale/internal/config"
)

// httpClient trusts the certificate that the config has the API serve, whoever signed it. With
// --url, or if that cannot be read, the system's CAs decide.
func (s *session) httpClient() *http.Client {
	c, _ := config.Load(s.configFile)
	if c.API.TLS == nil || s.url != "" {
		return http.DefaultClient
	}
	text, _ := os.ReadFile(string(c.API.TLS.Cert))
	block, _ := pem.Decode(text)
	if block == nil {
		return http.DefaultClient
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return http.DefaultClient
	}
	// The address is the listener's, which a certificate seldom names.
	pinned := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	pinned.RootCAs.AddCert(cert)
	if len(cert.DNSNames) > 0 {
		pinned.ServerName = strings.Replace(cert.DNSNames[0], "*", "unstale", 1)
	}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: pinned, DisableKeepAlives: true}}
}
