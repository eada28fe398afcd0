package openstack

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"golang.org/x/sync/semaphore"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/transport"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
)

const requestTimeout = 30 * time.Second

type services struct {
	// magnum is nil if no cluster is named.
	nova, magnum *gophercloud.ServiceClient
	// clockAhead is how far Keystone's clock is ahead of ours.
	clockAhead time.Duration
}

// New checks the settings without reaching for the cloud: VIPs must leave sick nodes even while it is away.
func New(settings config.OpenStack, cluster string) (*Provider, error) {
	var fromClouds *tls.Config
	if settings.ReadsClouds() {
		var err error
		fromClouds, err = readClouds(&settings)
		if err != nil {
			return nil, fmt.Errorf("openstack: reading clouds.yaml: %w", err)
		}
	}
	p := &Provider{cluster: cluster, auth: authOptions(settings), reporting: semaphore.NewWeighted(1)}
	p.endpoints.Region, p.endpoints.Availability = settings.Region, gophercloud.Availability(settings.EndpointType)
	scope, authErr := p.auth.ToTokenV3ScopeMap()
	if authErr == nil {
		_, authErr = p.auth.ToTokenV3CreateMap(scope)
	}
	secure, tlsErr := fromClouds, error(nil)
	if secure == nil || settings.CAFileContents != "" {
		secure, tlsErr = transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{
			CAFile: settings.CAFile, CAData: []byte(settings.CAFileContents),
			CertFile: settings.CertFile, KeyFile: settings.KeyFile,
		}})
	}
	if settings.TLSInsecure {
		secure = cmp.Or(secure, &tls.Config{})
		secure.InsecureSkipVerify = true
	}
	roundTripper := utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: secure})
	if err := errors.Join(authErr, tlsErr); err != nil {
		return nil, fmt.Errorf("openstack: %w", err)
	}
	// A redirect would take the password or the token along.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	p.http = http.Client{Transport: roundTripper, Timeout: requestTimeout, CheckRedirect: stay}
	return p, nil
}

// authOptions drops what gophercloud refuses as redundant, such as a domain beside a user's ID.
func authOptions(s config.OpenStack) gophercloud.AuthOptions {
	options := gophercloud.AuthOptions{
		IdentityEndpoint:            s.AuthURL,
		UserID:                      cmp.Or(s.TrusteeID, s.UserID),
		ApplicationCredentialID:     s.ApplicationCredentialID,
		ApplicationCredentialName:   s.ApplicationCredentialName,
		ApplicationCredentialSecret: string(s.ApplicationCredentialSecret),
		AllowReauth:                 true,
		Scope:                       &gophercloud.AuthScope{},
	}
	if s.ApplicationCredentialSecret == "" {
		options.Password = string(cmp.Or(s.TrusteePassword, s.Password))
	}
	if options.Password == "" && s.Token != "" {
		options.TokenID, options.UserID, options.AllowReauth = string(s.Token), "", false
	} else if options.UserID == "" {
		options.Username = s.Username
		options.DomainID, options.DomainName = domain(s, s.UserDomainID, s.UserDomainName)
	}
	scope := options.Scope
	switch {
	case s.TrustID != "":
		scope.TrustID = s.TrustID
	case s.ProjectID != "":
		scope.ProjectID = s.ProjectID
	case s.ProjectName != "":
		scope.ProjectName = s.ProjectName
		scope.DomainID, scope.DomainName = domain(s, s.ProjectDomainID, s.ProjectDomainName)
	}
	return options
}

// domain returns either an ID or a name: the user's or project's own, else the common one, else Keystone's default.
func domain(s config.OpenStack, ownID, ownName string) (id, name string) {
	switch {
	case ownID != "":
		return ownID, ""
	case ownName != "":
		return "", ownName
	case s.DomainID == "" && s.DomainName != "":
		return "", s.DomainName
	}
	return cmp.Or(s.DomainID, "default"), ""
}

// connect logs in once. gophercloud does so again when the token runs out.
func (p *Provider) connect(ctx context.Context) (*services, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.services != nil {
		return p.services, nil
	}
	session, err := openstack.NewClient(p.auth.IdentityEndpoint)
	if err == nil {
		session.HTTPClient = p.http
		session.UserAgent.Prepend("kube-vip-balancer")
		err = openstack.AuthenticateV3(ctx, session, &p.auth, gophercloud.EndpointOpts{})
	}
	if err != nil {
		return nil, fmt.Errorf("logging in to Keystone: %w", err)
	}
	s := services{clockAhead: clockAhead(session)}
	s.nova, err = openstack.NewComputeV2(session, p.endpoints)
	if err != nil {
		return nil, fmt.Errorf("finding Nova: %w", err)
	}
	s.nova.Microversion = "2.9" // the first that shows a lock
	if p.cluster != "" {
		s.magnum, err = openstack.NewContainerInfraV1(session, p.endpoints)
		if err != nil {
			return nil, fmt.Errorf("finding Magnum: %w", err)
		}
		if err := p.chooseMicroversion(ctx, s.magnum); err != nil {
			return nil, err
		}
	}
	p.services = &s
	return p.services, nil
}

// clockAhead compares the time of a login that has just ended with ours. It is 0 if no token was issued.
func clockAhead(session *gophercloud.ProviderClient) time.Duration {
	var token struct {
		IssuedAt time.Time `json:"issued_at"`
	}
	login, issued := session.GetAuthResult().(tokens.CreateResult)
	if !issued || login.ExtractInto(&token) != nil || token.IssuedAt.IsZero() {
		return 0
	}
	return time.Until(token.IssuedAt)
}
