package config

// ServerTLS is the certificate that the API serves HTTPS with.
type ServerTLS struct {
	Cert Path `yaml:"cert"`
	Key  Path `yaml:"key"`
}

// Scheme is what the API's URLs start with.
func (a API) Scheme() string {
	if a.TLS != nil {
		return "https://"
	}
	return "http://"
}
