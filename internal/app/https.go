package app

import (
	"crypto/tls"

	"github.com/unstale/unstale/internal/config"
)

// loadAPITLS returns nil if the API is plain HTTP, or if its certificate is a problem.
func (s *Servers) loadAPITLS() *tls.Config {
	files := s.Config.API.TLS
	if files == nil {
		return nil
	}
	secure, err := (&config.TLS{Cert: files.Cert, Key: files.Key}).Load()
	if err != nil {
		s.Problems.Add("api.tls", "%v", err)
	}
	return secure
}
