// Package probe asks an address whether it is well, over TCP, TLS or HTTP. It talks to that address and to no other.
package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	// maxBody is how much of a reply's body is waited for.
	maxBody    = 1 << 10
	maxHeaders = 64 << 10
)

// ErrUnverifiedToken refuses a probe whose token anybody at the address, or on the way to it, could take.
var ErrUnverifiedToken = errors.New("a token is sent only over verified TLS")

// TCP reports whether the address accepts a connection in time.
func TCP(ctx context.Context, address netip.AddrPort, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return err
	}
	return connection.Close()
}

// TLS reports whether the address completes a handshake in time, whoever it is. Nothing is sent after that.
func TLS(ctx context.Context, address netip.AddrPort, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	connection, err := dialer.DialContext(ctx, "tcp", address.String())
	if err != nil {
		return err
	}
	return connection.Close()
}

// HTTP is a GET on a connection of its own, so that a server that accepts no new connections fails.
type HTTP struct {
	Address netip.AddrPort
	// Path may have a query. Whatever it says, it cannot name another host.
	Path string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Token, if set, is sent as a bearer token.
	Token string
	// Timeout bounds the whole exchange, the body included.
	Timeout time.Duration
}

// Get returns the status for the caller to judge, a redirect's too, and an error only if there was no whole reply.
func (h HTTP) Get(ctx context.Context) (status int, err error) {
	if h.Token != "" && (h.TLS == nil || h.TLS.InsecureSkipVerify) {
		return 0, ErrUnverifiedToken
	}
	target, err := ParsePath(h.Path)
	if err != nil {
		return 0, err
	}
	target.Scheme, target.Host = "http", h.Address.String()
	if h.TLS != nil {
		target.Scheme = "https"
	}
	ctx, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{"User-Agent": {"kube-vip-balancer"}}}
	if h.Token != "" {
		request.Header.Set("Authorization", "Bearer "+h.Token)
	}

	// A bare Transport uses no proxy and follows no redirect.
	transport := &http.Transport{TLSClientConfig: h.TLS, DisableKeepAlives: true, DisableCompression: true,
		MaxResponseHeaderBytes: maxHeaders}
	// A dial or a handshake outlives the request that began it, until this ends it.
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := io.Copy(io.Discard, io.LimitReader(response.Body, maxBody)); err != nil {
		return 0, fmt.Errorf("reading the reply: %w", err)
	}
	return response.StatusCode, nil
}

// ParsePath reads a path as Get does, so that a caller can refuse a bad one early. The leading slash is optional.
func ParsePath(path string) (*url.URL, error) {
	path, _, _ = strings.Cut(strings.TrimSpace(path), "#")
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	target, err := url.ParseRequestURI(path)
	if err != nil {
		return nil, fmt.Errorf("the path %q: %w", path, errors.Unwrap(err))
	}
	target.RawQuery = strings.ReplaceAll(target.RawQuery, " ", "%20")
	return target, nil
}
