package node

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
)

// certificates holds what the TLS files say, and reads them again when they change.
type certificates struct {
	files  Security
	logger *slog.Logger

	mu      sync.Mutex
	version string // of the files when they were last read
	config  *tls.Config
}

// loadCertificates returns nil if TLS is not in use.
func loadCertificates(files Security, logger *slog.Logger) (c *certificates, err error) {
	if files.TLSCertFile == "" {
		return nil, nil
	}
	c = &certificates{files: files, logger: logger}
	c.version = c.fileVersions()
	c.config, err = c.read()
	return c, err
}

func (c *certificates) fileVersions() string {
	var versions strings.Builder
	for _, path := range []string{c.files.TLSCertFile, c.files.TLSKeyFile, c.files.TLSClientCAFile} {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&versions, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return versions.String()
}

func (c *certificates) read() (*tls.Config, error) {
	chain, err := readText(c.files.TLSCertFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file: %w", err)
	}
	key, err := readText(c.files.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-key-file: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if c.files.TLSClientCAFile == "" {
		return config, nil
	}
	authorities, err := readText(c.files.TLSClientCAFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca-file: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--tls-client-ca-file: %s holds no PEM certificate", c.files.TLSClientCAFile)
	}
	return config, nil
}

// current keeps the old certificates while the files are unusable, as they are halfway through a renewal.
func (c *certificates) current() *tls.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	if version := c.fileVersions(); version != c.version {
		c.version = version
		if config, err := c.read(); err != nil {
			c.logger.Warn("keeping the previous TLS certificates", "cause", err)
		} else {
			c.config = config
			c.logger.Info("reloaded the TLS certificates")
		}
	}
	return c.config.Clone()
}

func (c *certificates) serverConfig(requireClientCert bool) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := c.current()
		if requireClientCert {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		return config, nil
	}}
}
