package openstack

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"go.yaml.in/yaml/v3"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
)

// readClouds fills in from clouds.yaml what the settings leave out, and returns the TLS settings of both.
func readClouds(s *config.OpenStack) (secure *tls.Config, err error) {
	name := cmp.Or(s.Cloud, os.Getenv("OS_CLOUD"))
	path, err := findClouds(cmp.Or(s.CloudsFile, os.Getenv("OS_CLIENT_CONFIG_FILE")))
	if err != nil {
		return nil, err
	}
	defer func() {
		if recover() != nil { // the library does not check for it
			err = errors.New("the cloud has no auth block")
		}
	}()
	auth, endpoints, secure, err := clouds.Parse(clouds.WithCloudName(name), clouds.WithLocations(path),
		clouds.WithCACertPath(s.CAFile), clouds.WithClientCertPath(s.CertFile), clouds.WithClientKeyPath(s.KeyFile))
	if err != nil {
		return nil, err
	}
	keys, err := readLoginKeys(name, path, filepath.Join(filepath.Dir(path), "secure.yaml"))
	if err != nil {
		return nil, err
	}
	fillIn(s, auth, endpoints, keys)
	if !config.IsURL(s.AuthURL) {
		return nil, errors.New("auth_url must be Keystone's URL")
	}
	return secure, nil
}

// findClouds looks where OpenStack's own clients do, unless a path is given.
func findClouds(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	userConfig := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(os.Getenv("HOME"), ".config"))
	paths := []string{"clouds.yaml", filepath.Join(userConfig, "openstack", "clouds.yaml"), "/etc/openstack/clouds.yaml"}
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is none at %s; set clouds-file", strings.Join(paths, ", "))
}

// readLoginKeys reads a cloud's keys as openstacksdk does: in the auth block or beside it, with dashes or underscores.
// gophercloud knows only some of them, in one place and spelling. A later file wins.
func readLoginKeys(cloud string, paths ...string) (map[string]string, error) {
	keys := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var file struct {
			Clouds map[string]struct {
				Auth   map[string]yaml.Node `yaml:"auth"`
				Beside map[string]yaml.Node `yaml:",inline"`
			} `yaml:"clouds"`
		}
		if err := cmp.Or(err, yaml.Unmarshal(text, &file)); err != nil {
			return nil, err
		}
		for _, block := range []map[string]yaml.Node{file.Clouds[cloud].Beside, file.Clouds[cloud].Auth} {
			for key, node := range block {
				var value string
				if node.Decode(&value) == nil && value != "" {
					keys[strings.ReplaceAll(key, "-", "_")] = value
				}
			}
		}
	}
	return keys, nil
}

func fillIn(s *config.OpenStack, auth gophercloud.AuthOptions, endpoints gophercloud.EndpointOpts,
	keys map[string]string,
) {
	scope := cmp.Or(auth.Scope, &gophercloud.AuthScope{})
	fill := func(setting *string, key, parsed string) { *setting = cmp.Or(*setting, keys[key], parsed) }
	fill(&s.AuthURL, "auth_url", auth.IdentityEndpoint)
	fill(&s.UserID, "user_id", auth.UserID)
	fill(&s.Username, "username", auth.Username)
	fill((*string)(&s.Password), "password", auth.Password)
	fill((*string)(&s.Token), "auth_token", auth.TokenID)
	fill(&s.TrustID, "trust_id", scope.TrustID)
	fill(&s.ApplicationCredentialID, "application_credential_id", auth.ApplicationCredentialID)
	fill(&s.ApplicationCredentialName, "application_credential_name", auth.ApplicationCredentialName)
	fill((*string)(&s.ApplicationCredentialSecret), "application_credential_secret", auth.ApplicationCredentialSecret)
	s.Region = cmp.Or(s.Region, endpoints.Region)
	s.EndpointType = cmp.Or(s.EndpointType, string(endpoints.Availability))

	// An ID and a name are filled in together, or the file's ID would win over the settings' name.
	type ref struct{ id, name string }
	under := func(prefix string) ref { return ref{keys[prefix+"_id"], keys[prefix+"_name"]} }
	fillRef := func(id, name *string, sources ...ref) {
		chosen := cmp.Or(ref{*id, *name}, cmp.Or(sources...))
		*id, *name = chosen.id, chosen.name
	}
	fillRef(&s.ProjectID, &s.ProjectName, under("project"), ref{scope.ProjectID, scope.ProjectName}, under("tenant"))
	fillRef(&s.UserDomainID, &s.UserDomainName, under("user_domain"), ref{auth.DomainID, auth.DomainName})
	fillRef(&s.ProjectDomainID, &s.ProjectDomainName, under("project_domain"), ref{scope.DomainID, scope.DomainName})
	fillRef(&s.DomainID, &s.DomainName, under("domain"), under("default_domain"), ref{id: keys["default_domain"]})
}
