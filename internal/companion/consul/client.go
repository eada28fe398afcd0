package consul

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// newClient reads the CONSUL_* variables, and the files that they name, anew at every connection.
func newClient(allowPlaintextCredentials bool) (*api.Client, *http.Transport, error) {
	config := api.DefaultConfig()
	config.Address = strings.TrimSpace(config.Address)
	if strings.TrimSpace(os.Getenv(api.HTTPAddrEnvName)) == "" && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return nil, nil, fmt.Errorf("%s is not set, and a pod has no Consul on its loopback", api.HTTPAddrEnvName)
	}
	isSocket := strings.HasPrefix(config.Address, "unix://")
	if strings.Contains(config.Address, "@") && !isSocket {
		// It would be quoted in every error.
		return nil, nil, fmt.Errorf("%s must hold no credentials: use %s", api.HTTPAddrEnvName, api.HTTPAuthEnvName)
	}
	// The library would take a byte-order mark for part of the secret.
	tls := &config.TLSConfig
	token, tokenErr := observe.ReadSecret(config.TokenFile, config.Token)
	authority, caErr := observe.ReadSecret(tls.CAFile, "")
	certificate, certErr := observe.ReadSecret(tls.CertFile, "")
	key, keyErr := observe.ReadSecret(tls.KeyFile, "")
	if err := errors.Join(tokenErr, caErr, certErr, keyErr); err != nil {
		return nil, nil, fmt.Errorf("reading the files that the CONSUL_* variables name: %w", err)
	}
	if config.HttpAuth != nil {
		config.HttpAuth.Password = strings.TrimSpace(config.HttpAuth.Password)
	}
	if tls.CAFile != "" && authority == "" {
		return nil, nil, fmt.Errorf("%s: %s is empty", api.HTTPCAFile, tls.CAFile)
	}
	config.Token, tls.CAPem, tls.CertPEM, tls.KeyPEM = token, []byte(authority), []byte(certificate), []byte(key)
	tls.CAFile, tls.CertFile, tls.KeyFile = "", "", ""
	var err error
	config.HttpClient, err = api.NewHttpClient(config.Transport, *tls)
	if err != nil {
		return nil, nil, fmt.Errorf("%s, %s or %s: %w", api.HTTPCAFile, api.HTTPClientCert, api.HTTPClientKey, err)
	}
	client, err := api.NewClient(config)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the CONSUL_* variables: %w", err)
	}
	// NewClient has split the address into its scheme, host and path.
	hasCredentials := config.Token != "" || config.HttpAuth != nil
	isPrivate := config.Scheme == "https" || isSocket || isLoopback(config.Address)
	if hasCredentials && !isPrivate && !allowPlaintextCredentials {
		return nil, nil, fmt.Errorf("the token or password would cross the network in the clear: "+
			"begin %s with https://, or accept that with --allow-plaintext-credentials", api.HTTPAddrEnvName)
	}
	return client, config.Transport, nil
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
