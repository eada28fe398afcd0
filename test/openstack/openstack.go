// Package openstack runs real Keystone, Nova and Magnum on loopback, from the packages that unpack.sh has fetched.
package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// Owner names the clusters' user, project and domain. Both constants are as in accounts.py.
const Owner, Password = "owner", "only-for-tests"

// Cloud is the running services, with clients that are logged in as the Owner.
type Cloud struct {
	AuthURL      string
	Nova, Magnum *gophercloud.ServiceClient

	bedURL string
}

// Start runs the services until the bed stops. Script is the path of serve.sh.
func Start(ctx context.Context, b *bed.Bed, script string) (*Cloud, error) {
	root := os.Getenv("OPENSTACK_ROOT")
	if root == "" {
		return nil, errors.New("OPENSTACK_ROOT is not set; run make test-openstack")
	}
	// Nothing of the caller's environment may point a service at a real cloud or a proxy.
	env := []string{"OPENSTACK_ROOT=" + root}
	services, urls := []string{"keystone", "nova", "magnum"}, map[string]string{}
	for _, name := range services {
		address, err := bed.FreeAddress("127.0.0.1")
		if err != nil {
			return nil, err
		}
		env, urls[name] = append(env, strings.ToUpper(name)+"_ADDRESS="+address), "http://"+address
	}
	for _, name := range services {
		folder := filepath.Join(b.Dir, name)
		process := b.NewProcess(name, "/bin/sh", script, name, folder)
		process.Env = env
		if err := errors.Join(os.Mkdir(folder, 0o700), process.Start()); err != nil {
			return nil, err
		}
		if err := process.WaitUntil(ctx, func() error { return answers(urls[name]) }); err != nil {
			return nil, err
		}
	}
	return logIn(ctx, &Cloud{AuthURL: urls["keystone"] + "/v3", bedURL: urls["magnum"] + "/bed"})
}

func answers(url string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func logIn(ctx context.Context, c *Cloud) (*Cloud, error) {
	session, err := openstack.AuthenticatedClient(ctx, gophercloud.AuthOptions{
		IdentityEndpoint: c.AuthURL, Username: Owner, Password: Password, DomainName: Owner, TenantName: Owner,
	})
	if err != nil {
		return nil, fmt.Errorf("log in to Keystone: %w", err)
	}
	var novaErr, magnumErr error
	c.Nova, novaErr = openstack.NewComputeV2(session, gophercloud.EndpointOpts{})
	c.Magnum, magnumErr = openstack.NewContainerInfraV1(session, gophercloud.EndpointOpts{})
	return c, errors.Join(novaErr, magnumErr)
}

// ClusterSpec describes a Magnum cluster.
type ClusterSpec struct {
	Workers int
	Labels  map[string]string
	// HeatFailure, if set, is why every update of its stack fails.
	HeatFailure string
}

// Cluster has the IDs of a cluster's workers, and the login that Magnum would give to its healer.
type Cluster struct {
	ID, StackID                         string
	Servers                             []string
	TrustID, TrusteeID, TrusteePassword string
}

// CreateCluster boots the workers in Nova, and stores a complete cluster in Magnum.
func (c *Cloud) CreateCluster(ctx context.Context, spec ClusterSpec) (cluster Cluster, err error) {
	_, err = c.Magnum.Post(ctx, c.bedURL+"/clusters", spec, &cluster, nil) //nolint:bodyclose // it is read
	return cluster, err
}

// Stack is what the stub for Heat knows.
type Stack struct {
	// Servers has the address of each worker, by its ID.
	Servers map[string]string
	// Removals has the servers that each update was to remove.
	Removals [][]string
	// Overlaps counts the updates that began during another.
	Overlaps int
}

// Stack returns a cluster's.
func (c *Cloud) Stack(ctx context.Context, cluster Cluster) (stack Stack, err error) {
	_, err = c.Magnum.Get(ctx, c.bedURL+"/stacks/"+cluster.StackID, &stack, nil) //nolint:bodyclose // it is read
	return stack, err
}
