package openstack

import (
	"cmp"
	"crypto/tls"
	"errors"
	"os"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
)

// readClouds fills in from clouds.yaml what the settings leave out, and returns the TLS settings of both.
func readClouds(s *config.OpenStack) (secure *tls.Config, err error) {
	options := []clouds.ParseOption{
		clouds.WithCloudName(cmp.Or(s.Cloud, os.Getenv("OS_CLOUD"))),
		clouds.WithCACertPath(s.CAFile), clouds.WithClientCertPath(s.CertFile), clouds.WithClientKeyPath(s.KeyFile),
	}
	if s.CloudsFile != "" {
		options = append(options, clouds.WithLocations(s.CloudsFile))
	}
	defer func() {
		if recover() != nil { // the library does not check for it
			err = errors.New("the cloud has no auth block")
		}
	}()
	auth, endpoints, secure, err := clouds.Parse(options...)
	scope := cmp.Or(auth.Scope, &gophercloud.AuthScope{})
	for setting, value := range map[*string]string{
		&s.AuthURL: auth.IdentityEndpoint, &s.Region: endpoints.Region, &s.EndpointType: string(endpoints.Availability),
		&s.UserID: auth.UserID, &s.Username: auth.Username, (*string)(&s.Password): auth.Password,
		&s.UserDomainID: auth.DomainID, &s.UserDomainName: auth.DomainName, (*string)(&s.Token): auth.TokenID,
		&s.TrustID: scope.TrustID, &s.ProjectID: scope.ProjectID, &s.ProjectName: scope.ProjectName,
		&s.ProjectDomainID: scope.DomainID, &s.ProjectDomainName: scope.DomainName,
		&s.ApplicationCredentialID:                auth.ApplicationCredentialID,
		&s.ApplicationCredentialName:              auth.ApplicationCredentialName,
		(*string)(&s.ApplicationCredentialSecret): auth.ApplicationCredentialSecret,
	} {
		*setting = cmp.Or(*setting, value)
	}
	if err == nil && !config.IsURL(s.AuthURL) {
		err = errors.New("auth_url must be Keystone's URL")
	}
	return secure, err
}
