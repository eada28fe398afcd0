package config

import (
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Reboots is how many attempts come before Magnum is asked for a replacement.
const Reboots = 2

// Template names a remediation template.
type Template struct {
	APIVersion string        `key:"api-version"`
	Kind       string        `key:"kind"`
	Namespace  string        `key:"namespace"`
	Name       string        `key:"name"`
	Timeout    time.Duration `key:"timeout"`
	// OnlyReboots is the operator's word for a remediator that is not among knownRemediations.
	OnlyReboots bool `key:"only-reboots"`
}

// knownRemediations says for each kind whether it can delete a machine. Metal3's does once its reboots have failed.
var knownRemediations = map[string]bool{
	"SelfNodeRemediation":        false,
	"FenceAgentsRemediation":     false,
	"MachineDeletionRemediation": true,
	"Metal3Remediation":          true,
}

var defaultTemplate = Template{Timeout: 20 * time.Minute}

// RemediationKind is the kind that the template stands for.
func (t Template) RemediationKind() string { return strings.TrimSuffix(t.Kind, "Template") }

// RemediatorMayDelete reports whether any attempt may delete the node's machine. Of an unknown remediator, it must be
// assumed.
func (s Settings) RemediatorMayDelete() bool {
	deletes, known := knownRemediations[s.Template.RemediationKind()]
	if !known {
		deletes = !s.Template.OnlyReboots
	}
	return s.Provider == ProviderTemplate && deletes
}

// MagnumReplaces reports whether a worker that reboots have not cured is to be replaced.
func (s Settings) MagnumReplaces() bool {
	return s.Provider == ProviderOpenStack && s.Safety.ReplaceServers
}

// OpenStack holds the Keystone settings.
type OpenStack struct {
	AuthURL                     string `key:"auth-url"`
	UserID                      string `key:"user-id"`
	Username                    string `key:"username"`
	Password                    Secret `key:"password"`
	ProjectID                   string `key:"project-id"`
	ProjectName                 string `key:"project-name"`
	TrustID                     string `key:"trust-id"`
	TrusteeID                   string `key:"trustee-id"`
	TrusteePassword             Secret `key:"trustee-password"`
	DomainID                    string `key:"domain-id"`
	DomainName                  string `key:"domain-name"`
	ProjectDomainID             string `key:"project-domain-id"`
	ProjectDomainName           string `key:"project-domain-name"`
	UserDomainID                string `key:"user-domain-id"`
	UserDomainName              string `key:"user-domain-name"`
	ApplicationCredentialID     string `key:"application-credential-id"`
	ApplicationCredentialName   string `key:"application-credential-name"`
	ApplicationCredentialSecret Secret `key:"application-credential-secret"`
	Region                      string `key:"region"`
	EndpointType                string `key:"os-endpoint-type"`
	CAFile                      string `key:"ca-file"`
	CertFile                    string `key:"cert-file"`
	KeyFile                     string `key:"key-file"`
	WithoutMagnum               bool   `key:"without-magnum"`
	Token                       Secret `key:"token"`
	CAFileContents              string `key:"cafilecontents"`
	TLSInsecure                 bool   `key:"tls-insecure"`
	UseClouds                   bool   `key:"use-clouds"`
	Cloud                       string `key:"cloud"`
	CloudsFile                  string `key:"clouds-file"`
}

// ReadsClouds reports whether a clouds.yaml fills in what the block leaves out.
func (o OpenStack) ReadsClouds() bool { return o.UseClouds || o.Cloud != "" || o.CloudsFile != "" }

// IsURL reports whether a text can be Keystone's address.
func IsURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && address.Host != "" && (address.Scheme == "https" || address.Scheme == "http")
}

func (f *faults) chooseProvider(c *Config) {
	hasOpenStack, hasTemplate := c.OpenStack != OpenStack{}, c.Template != defaultTemplate
	switch {
	case c.Provider != "":
	case hasOpenStack && hasTemplate:
		f.add("cloud-provider", "must choose between the openstack block and the template block")
		return
	case hasOpenStack:
		c.Provider = ProviderOpenStack
	case hasTemplate:
		c.Provider = ProviderTemplate
	default:
		c.Provider = ProviderNone
	}
	switch c.Provider {
	case ProviderNone:
	case ProviderTemplate:
		f.checkTemplate(c.Template)
	case ProviderOpenStack:
		f.checkOpenStack(&c.OpenStack)
		// A name that went missing must not turn Magnum's veto off.
		if c.OpenStack.WithoutMagnum {
			c.ClusterName = ""
		} else {
			f.require(c.ClusterName != "", "cluster-name",
				"must name the Magnum cluster; if there is none, set openstack.without-magnum")
		}
	default:
		f.add("cloud-provider", "unknown provider %q; use %s, %s or %s",
			c.Provider, ProviderNone, ProviderTemplate, ProviderOpenStack)
	}
}

func (f *faults) checkTemplate(t Template) {
	version, err := schema.ParseGroupVersion(t.APIVersion)
	f.require(err == nil && version.Group != "" && version.Version != "", "template.api-version",
		"%q is not GROUP/VERSION", t.APIVersion)
	f.require(t.RemediationKind() != t.Kind && t.RemediationKind() != "", "template.kind",
		"%q is not a kind that ends in Template", t.Kind)
	f.require(t.Namespace != "", "template.namespace", "is required")
	f.require(t.Name != "", "template.name", "is required")
	f.require(t.Timeout > 0, "template.timeout", "must be more than 0s")
	f.require(!t.OnlyReboots || !knownRemediations[t.RemediationKind()], "template.only-reboots",
		"a %s can delete the machine; to allow that, set safety.replace-servers instead", t.RemediationKind())
}

func (f *faults) checkOpenStack(o *OpenStack) {
	f.require(IsURL(o.AuthURL) || o.AuthURL == "" && o.ReadsClouds(), "openstack.auth-url", "must be Keystone's URL")
	f.require((o.CertFile == "") == (o.KeyFile == ""), "openstack.cert-file", "goes together with key-file")
	o.EndpointType = strings.TrimSuffix(strings.ToLower(o.EndpointType), "url")
	switch o.EndpointType {
	case "", "public", "internal", "admin":
	default:
		f.add("openstack.os-endpoint-type", "%q is not public, internal or admin", o.EndpointType)
	}
}
