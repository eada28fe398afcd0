package certs

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
)

// ReadOnHandshake has a TLS server read tls.crt and tls.key from dir for each new connection. It suits a port that gets
// few, in a process that has to start and go on working even if those files are broken.
func ReadOnHandshake(dir string) func(*tls.Config) {
	read := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
		if err != nil {
			return nil, fmt.Errorf("reading tls.crt and tls.key in %s: %w", dir, err)
		}
		return &pair, nil
	}
	return func(config *tls.Config) { config.GetCertificate = read }
}
