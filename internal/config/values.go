package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
)

// Path is a file's path. A relative one starts from the config file's folder.
type Path string

// Secret is text that no log or reply may show.
type Secret string

func (Secret) String() string { return "***" }

// MarshalText implements encoding.TextMarshaler.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Size is a number of bytes, written as "512KB" or "4MiB".
type Size int

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || n > 512<<20 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size; write it as 512KB or 4MiB, up to Redis's limit of 512MiB", text)
	}
	*s = Size(n)
	return nil
}

// Budget is a number of workflows a second, or Unlimited.
type Budget int

// Unlimited gives every transaction a workflow of its own.
const Unlimited Budget = 0

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Budget) UnmarshalText(text []byte) error {
	n, err := parseCount(string(text))
	if (err != nil || n == 0) && normalize(string(text)) != "unlimited" {
		return fmt.Errorf("%q is neither a whole number above zero nor \"unlimited\"", text)
	}
	*b = Budget(n)
	return nil
}

// TLS turns TLS on for a connection. Without a CA, the system's are trusted.
type TLS struct {
	CA         Path   `yaml:"ca"`
	Cert       Path   `yaml:"cert"`
	Key        Path   `yaml:"key"`
	ServerName string `yaml:"server_name"`
	SkipVerify bool   `yaml:"skip_verify"`
}

// Load reads the files. A nil TLS gives nil.
func (t *TLS) Load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName, InsecureSkipVerify: t.SkipVerify}
	if t.CA != "" {
		pem, err := os.ReadFile(string(t.CA))
		if err != nil {
			return nil, fmt.Errorf("read tls.ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca: %s holds no PEM certificate", t.CA)
		}
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.LoadX509KeyPair(string(t.Cert), string(t.Key))
		if err != nil {
			return nil, fmt.Errorf("read tls.cert and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
