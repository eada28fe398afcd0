package probe_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/probe"
)

const patience = time.Minute

func serve(t *testing.T, start func(http.Handler) *httptest.Server, handler http.HandlerFunc,
) (*httptest.Server, netip.AddrPort) {
	server := start(handler)
	t.Cleanup(server.Close)
	return server, netip.MustParseAddrPort(server.Listener.Addr().String())
}

// bystander is a server that no probe may reach.
func bystander(t *testing.T) netip.AddrPort {
	_, address := serve(t, httptest.NewServer, func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server was asked for %s", r.RequestURI)
	})
	return address
}

func TestPathCannotNameAnotherHost(t *testing.T) {
	other := bystander(t).String()
	var asked atomic.Value
	_, address := serve(t, httptest.NewServer, func(_ http.ResponseWriter, r *http.Request) { asked.Store(r.RequestURI) })
	for path, want := range map[string]string{
		"":                  "/",
		" healthz\r\n":      "/healthz",
		"/a b?c=d e#f":      "/a%20b?c=d%20e",
		"@" + other + "/x":  "/@" + other + "/x",
		"//" + other + "/x": "//" + other + "/x",
		"http://" + other:   "/http://" + other,
	} {
		_, err := probe.HTTP{Address: address, Path: path, Timeout: patience}.Get(t.Context())
		if err != nil || asked.Load() != want {
			t.Errorf("path %q asked for %q, %v; want %q", path, asked.Load(), err, want)
		}
	}
	for _, path := range []string{"/a\r\nHost: b", "/%zz"} {
		if _, err := probe.ParsePath(path); err == nil {
			t.Errorf("path %q was accepted", path)
		}
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	redirect := http.RedirectHandler("http://"+bystander(t).String(), http.StatusFound)
	_, address := serve(t, httptest.NewServer, redirect.ServeHTTP)
	status, err := probe.HTTP{Address: address, Timeout: patience}.Get(t.Context())
	if err != nil || status != http.StatusFound {
		t.Errorf("got %d, %v; want the redirect itself", status, err)
	}
}

func TestEndlessBodyIsCut(t *testing.T) {
	_, address := serve(t, httptest.NewServer, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("x", 4096))
		}
	})
	if _, err := (probe.HTTP{Address: address, Timeout: patience}).Get(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestSilentServerTimesOutAndIsHungUpOn(t *testing.T) {
	for name, config := range map[string]*tls.Config{"http": nil, "https": {InsecureSkipVerify: true}} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = listener.Close() }()
			address := netip.MustParseAddrPort(listener.Addr().String())
			_, err = probe.HTTP{Address: address, TLS: config, Timeout: time.Second}.Get(t.Context())
			if timeout := net.Error(nil); !errors.As(err, &timeout) || !timeout.Timeout() {
				t.Fatalf("got %v, want a timeout", err)
			}
			connection, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = connection.Close() }()
			_ = connection.SetReadDeadline(time.Now().Add(patience))
			if _, err := io.Copy(io.Discard, connection); err != nil {
				t.Errorf("the probe left its connection open: %v", err)
			}
		})
	}
}

func TestTokenNeedsVerifiedTLS(t *testing.T) {
	var sent atomic.Value
	handler := func(_ http.ResponseWriter, r *http.Request) { sent.Store(r.Header.Get("Authorization")) }
	_, plain := serve(t, httptest.NewServer, handler)
	server, secure := serve(t, httptest.NewTLSServer, handler)
	for name, h := range map[string]probe.HTTP{
		"plain":      {Address: plain},
		"unverified": {Address: secure, TLS: &tls.Config{InsecureSkipVerify: true}},
		"unknown CA": {Address: secure, TLS: &tls.Config{}},
	} {
		h.Token, h.Timeout = "secret", patience
		if _, err := h.Get(t.Context()); err == nil || sent.Load() != nil {
			t.Errorf("%s: the token was sent", name)
		}
	}
	trusting := server.Client().Transport.(*http.Transport).TLSClientConfig
	_, err := probe.HTTP{Address: secure, TLS: trusting, Token: "secret", Timeout: patience}.Get(t.Context())
	if err != nil || sent.Load() != "Bearer secret" {
		t.Errorf("verified: got %q, %v", sent.Load(), err)
	}
}

func TestTCP(t *testing.T) {
	server, address := serve(t, httptest.NewServer, http.NotFound)
	if err := probe.TCP(t.Context(), address, patience); err != nil {
		t.Errorf("an open port: %v", err)
	}
	server.Close()
	if probe.TCP(t.Context(), address, patience) == nil {
		t.Error("a closed port passed")
	}
}
