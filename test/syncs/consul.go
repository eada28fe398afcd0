package syncs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// ConsulNode is the node of a sync that has the default flags of Consul.Sync.
const ConsulNode = "k8s-test"

// AdminToken may do anything, if an agent has ACLs.
const AdminToken = "4b1d7a5e-0000-4000-8000-000000000001"

// Consul is a real server of one, on loopback, that keeps its data on disk.
type Consul struct {
	*bed.Process
	Client *api.Client
	// Address and SecureAddress are those of its HTTP and HTTPS APIs. The latter needs a certificate to be open.
	Address, SecureAddress string

	site       *Site
	dns, store string
}

// FreeAddress returns an address on loopback, and its port.
func (s *Site) FreeAddress() (address, port string) {
	address, err := bed.FreeAddress("127.0.0.1")
	s.Must(err)
	_, port, _ = net.SplitHostPort(address)
	return address, port
}

// StartConsul returns once the agent takes writes. It is given settings in HCL besides its own.
func (s *Site) StartConsul(settings ...string) *Consul {
	s.Helper()
	path := bedtest.Program(s.TB, "consul")
	c := &Consul{site: s, store: filepath.Join(s.TempDir(), "consul")}
	var http, https, dns string
	c.Address, http = s.FreeAddress()
	c.SecureAddress, https = s.FreeAddress()
	c.dns, dns = s.FreeAddress()
	_, server := s.FreeAddress()
	_, serf := s.FreeAddress()
	if !strings.Contains(strings.Join(settings, ""), "cert_file") {
		https = "-1"
	}
	args := []string{
		"agent", "-server", "-bootstrap", "-node=agent", "-bind=127.0.0.1", "-client=127.0.0.1", "-data-dir=" + c.store,
	}
	for _, setting := range append(settings,
		fmt.Sprintf("ports { http=%s https=%s dns=%s server=%s serf_lan=%s serf_wan=-1 grpc=-1 }",
			http, https, dns, server, serf),
		"disable_update_check=true", "performance { raft_multiplier=1 }",
	) {
		args = append(args, "-hcl", setting)
	}
	c.Process = s.NewProcess("consul-"+s.Namespace, path, args...)
	s.Cleanup(c.Kill)
	var err error
	c.Client, err = api.NewClient(&api.Config{Address: c.Address, Scheme: "http", Token: AdminToken})
	s.Must(err)
	c.Run()
	return c
}

// Run starts the agent, after a Kill with the data that it had.
func (c *Consul) Run() {
	c.site.Helper()
	c.site.Must(c.Start())
	c.site.Must(c.WaitUntil(c.site.Context(), func() error {
		_, err := c.Client.KV().Put(&api.KVPair{Key: "ready"}, nil)
		return err
	}))
}

// Wipe kills the agent and removes its data.
func (c *Consul) Wipe() {
	c.Kill()
	c.site.Must(os.RemoveAll(c.store))
}

// Sync returns a consul-sync for the site's namespace, not yet started. It meets the rules of a current Consul.
func (c *Consul) Sync(flags ...string) *Sync {
	return c.SyncWith([]string{"CONSUL_HTTP_ADDR=" + c.asCurrent()}, flags...)
}

// SyncWith is Sync with an environment, which must have the agent's address.
func (c *Consul) SyncWith(env []string, flags ...string) *Sync {
	own := []string{"--cluster-name=test", "--allow-namespaces=" + c.site.Namespace}
	return c.site.newSync(shared.consul, env, append(own, flags...))
}

// Instances returns a service's instances, healthy or not, in the order of their IDs.
func (c *Consul) Instances(service string) ([]*api.ServiceEntry, error) {
	found, _, err := c.Client.Health().Service(service, "", false, &api.QueryOptions{RequireConsistent: true})
	slices.SortFunc(found, func(a, b *api.ServiceEntry) int { return strings.Compare(a.Service.ID, b.Service.ID) })
	return found, err
}

// Resolver asks the agent's DNS port and nothing else.
func (c *Consul) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", c.dns)
	}}
}

// Lookup returns the addresses that Consul's DNS gives for a service, sorted.
func (c *Consul) Lookup(service string) ([]string, error) {
	addresses, err := c.Resolver().LookupHost(c.site.Context(), service+".service.consul.")
	if failure, isDNS := errors.AsType[*net.DNSError](err); isDNS && failure.IsNotFound {
		return nil, nil
	}
	slices.Sort(addresses)
	return addresses, err
}
