package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/probe"
)

type endpoint struct {
	config.Endpoint
	access     access
	name, path string
}

// access is how an endpoint is approached.
type access struct {
	tls *tls.Config
	// tokenFile is read for each probe, because the kubelet rotates it.
	token, tokenFile string
}

func newAccess(e config.Endpoint, cluster *rest.Config) (a access, err error) {
	if e.Protocol == "http" {
		return a, nil
	}
	// Like the kubelet's own probes, one that has no secret to lose takes any certificate.
	a.tls = &tls.Config{ServerName: e.ServerName, InsecureSkipVerify: !e.RequireToken && e.CAFile == ""}
	switch {
	case a.tls.InsecureSkipVerify:
	case e.CAFile == "" && len(cluster.CAData) > 0:
		a.tls.RootCAs, err = cert.NewPoolFromBytes(cluster.CAData)
	case e.CAFile != "" || cluster.CAFile != "":
		a.tls.RootCAs, err = cert.NewPool(cmp.Or(e.CAFile, cluster.CAFile))
	}
	switch {
	case err != nil, !e.RequireToken:
	case e.Token != "" || e.TokenFile != "":
		a.token, a.tokenFile = e.Token, e.TokenFile
	case cluster.BearerToken != "" || cluster.BearerTokenFile != "":
		a.token, a.tokenFile = cluster.BearerToken, cluster.BearerTokenFile
	default:
		err = errors.New("require-token needs a token, and the kubeconfig has none")
	}
	return a, err
}

// probe returns Unknown when the fault may well be the healer's own: no repair cures a wrong authority.
func (e *endpoint) probe(ctx context.Context, node *corev1.Node) (status decide.Status, detail string) {
	address, found := internalIP(node)
	if !found {
		return decide.Unknown, "cannot run: the node has no InternalIP"
	}
	token := e.access.token
	if e.access.tokenFile != "" {
		text, err := os.ReadFile(e.access.tokenFile)
		if err != nil {
			return decide.Unknown, "cannot run: " + err.Error()
		}
		token = string(text)
	}
	code, err := probe.HTTP{
		Address: netip.AddrPortFrom(address, uint16(e.Port)),
		Path:    e.path,
		TLS:     e.access.tls,
		Token:   strings.TrimSpace(token),
		Timeout: e.Timeout,
	}.Get(ctx)
	if untrusted, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return decide.Unknown, "cannot trust the node's certificate (see ca-file and server-name): " + untrusted.Err.Error()
	}
	switch network, is := errors.AsType[net.Error](err); {
	case is && network.Timeout():
		return decide.Failing, "does not answer within " + e.Timeout.String()
	case err != nil:
		return decide.Failing, "does not answer: " + err.Error()
	case slices.Contains(e.OKCodes, code):
		return decide.Passing, ""
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return decide.Refused, fmt.Sprintf("is refused with %d (see require-token and token)", code)
	}
	return decide.Failing, fmt.Sprintf("answers %d", code)
}

func internalIP(node *corev1.Node) (netip.Addr, bool) {
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			return ip, true
		}
	}
	return netip.Addr{}, false
}
