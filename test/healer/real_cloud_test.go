//go:build openstack

package healer

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/instanceactions"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/containerinfra/v1/clusters"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/openstack"
)

// TestRealCloud runs the healer's binary against real Keystone, Nova and Magnum.
func TestRealCloud(t *testing.T) {
	cloud, err := openstack.Start(t.Context(), cluster, "../openstack/serve.sh")
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]func(realSite){
		"reboots and replaces":          realSite.rebootsAndReplaces,
		"only reboots by default":       realSite.onlyRebootsByDefault,
		"repeats no reboot":             realSite.repeatsNoReboot,
		"outlasts a reboot that hangs":  realSite.outlastsAHangingReboot,
		"replaces a server in error":    realSite.replacesAServerInError,
		"replaces one at a time":        realSite.replacesOneAtATime,
		"goes on after Heat has failed": realSite.goesOnAfterHeatHasFailed,
		"leaves health to Magnums poll": realSite.leavesHealthToMagnumsPoll,
		"logs in by the default domain": realSite.logsInByTheDefaultDomain,
	} {
		t.Run(name, func(t *testing.T) {
			test(realSite{site: newSite(t, "w1", "w2", "w3", "w4"), cloud: cloud, magnum: new(openstack.Cluster)})
		})
	}
}

// realSite has a Magnum cluster whose two servers are the nodes w1 and w2.
type realSite struct {
	*site
	cloud  *openstack.Cloud
	magnum *openstack.Cluster
}

// realPace asks less often than the quick settings, which would keep the services busy.
var realPace = strings.Replace(whenBroken, "monitor-interval: 200ms\nrecheck-interval: 50ms",
	"monitor-interval: 1s\nrecheck-interval: 500ms", 1)

// shortDelay leaves Nova the time to end a reboot before the next attempt.
const shortDelay = "rebuild-delay-after-reboot: 3s\n"

// createCluster returns a config with the login that Magnum makes for a cluster.
func (s realSite) createCluster(controller, heatFailure string) string {
	var err error
	*s.magnum, err = s.cloud.CreateCluster(s.ctx, openstack.ClusterSpec{Workers: 2, HeatFailure: heatFailure,
		Labels: map[string]string{"auto_healing_enabled": "true", "auto_healing_controller": controller}})
	s.Must(err)
	s.setServer("w1", s.magnum.Servers[0])
	s.setServer("w2", s.magnum.Servers[1])
	return realPace + fmt.Sprintf(
		"cluster-name: %s\nopenstack: {auth-url: '%s', user-id: %s, password: %q, trust-id: %s}\n",
		s.magnum.ID, s.cloud.AuthURL, s.magnum.TrusteeID, s.magnum.TrusteePassword, s.magnum.TrustID)
}

func (s realSite) createUsualCluster() string { return s.createCluster("magnum-auto-healer", "") }

func (s realSite) readCluster() *clusters.Cluster {
	found, err := clusters.Get(s.ctx, s.cloud.Magnum, s.magnum.ID).Extract()
	s.Must(err)
	return found
}

func (s realSite) clusterBecomes(status, health string) {
	s.Helper()
	s.Eventually(func() error {
		found := s.readCluster()
		return bedtest.Equal("the cluster", found.Status+" "+found.HealthStatus, status+" "+health)
	})
}

// rebootsAre counts those in Nova's action log.
func (s realSite) rebootsAre(server string, want int) func() error {
	return func() error {
		page, err := instanceactions.List(s.cloud.Nova, server, nil).AllPages(s.ctx)
		s.Must(err)
		actions, err := instanceactions.ExtractInstanceActions(page)
		s.Must(err)
		reboots := slices.DeleteFunc(actions, func(a instanceactions.InstanceAction) bool { return a.Action != "reboot" })
		return bedtest.Equal("the number of reboots", len(reboots), want)
	}
}

// serverIs compares a server's status and task, or "deleted".
func (s realSite) serverIs(id, want string) func() error {
	return func() error {
		server, err := servers.Get(s.ctx, s.cloud.Nova, id).Extract()
		if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			return bedtest.Equal("the server", "deleted", want)
		}
		s.Must(err)
		return bedtest.Equal("the server", strings.TrimSpace(server.Status+" "+server.TaskState), want)
	}
}

// heatWasAsked wants one update for each server, one after the other, and a group of two workers again.
func (s realSite) heatWasAsked(removals ...[]string) {
	s.Helper()
	stack, err := s.cloud.Stack(s.ctx, *s.magnum)
	s.Must(err, bedtest.Differs(removals, stack.Removals), bedtest.Equal("overlapping updates", stack.Overlaps, 0),
		bedtest.Equal("the number of workers", len(stack.Servers), 2))
	for id := range stack.Servers {
		s.Must(s.serverIs(id, "ACTIVE")())
	}
}

// rebootBadly gives w1's server a hard reboot with an outcome that serve_nova.py knows, and waits for the state.
func (s realSite) rebootBadly(outcome, state string) (server string) {
	server = s.magnum.Servers[0]
	s.Must(servers.UpdateMetadata(s.ctx, s.cloud.Nova, server, servers.MetadataOpts{"reboot": outcome}).Err)
	s.Must(servers.Reboot(s.ctx, s.cloud.Nova, server, servers.RebootOpts{Type: servers.HardReboot}).Err)
	s.Eventually(s.serverIs(server, state))
	return server
}

func (s realSite) rebootsAndReplaces() {
	s.start(s.createUsualCluster() + shortDelay + replacing)
	server := s.magnum.Servers[0]
	answer := servers.Get(s.ctx, s.cloud.Nova, server)
	s.Must(answer.Err, bedtest.Equal("the Date of Nova under uWSGI", answer.Header.Get("Date"), ""))
	s.clusterBecomes("CREATE_COMPLETE", "HEALTHY")

	s.sicken("w1")
	s.getsEvent("w1", "Normal RepairRequested", "soft reboot of server "+server)
	s.getsEvent("w1", "Normal RepairRequested", "hard reboot of server "+server)
	s.Must(s.rebootsAre(server, 2)())
	s.getsEvent("w1", "Normal RepairRequested", "replacement of server "+server)
	s.Eventually(s.serverIs(server, "deleted"))
	s.Log(strings.Join(s.events("w1"), "\n"))

	s.Must(s.nodes["w1"].Remove(s.ctx)) // as the cloud controller would
	s.clusterBecomes("UPDATE_COMPLETE", "HEALTHY")
	s.heatWasAsked([]string{server})
}

func (s realSite) onlyRebootsByDefault() {
	s.sicken("w1")
	s.start(s.createUsualCluster() + shortDelay)
	s.becomes("w1", gaveUp)
	s.Must(s.rebootsAre(s.magnum.Servers[0], 2)())
	s.clusterBecomes("CREATE_COMPLETE", "UNHEALTHY")
	s.heatWasAsked()
}

func (s realSite) repeatsNoReboot() {
	s.sicken("w1")
	healer := s.start(s.createUsualCluster())
	s.getsEvent("w1", "Normal RepairRequested", "soft reboot")
	healer.Kill()
	s.forgetRequest("w1")
	s.Must(healer.Restart(s.ctx))
	s.getsEvent("w1", "Normal RepairRequested", "rebooted already")
	s.Must(s.rebootsAre(s.magnum.Servers[0], 1)())
}

func (s realSite) outlastsAHangingReboot() {
	config := s.createUsualCluster()
	server := s.rebootBadly("hangs", "HARD_REBOOT reboot_started_hard")
	s.sicken("w1")
	s.start(config + noDelay + replacing)
	s.getsEvent("w1", "Normal RepairRequested", "still in a hard reboot")
	s.Eventually(s.serverIs(server, "deleted"))
}

func (s realSite) replacesAServerInError() {
	config := s.createUsualCluster()
	server := s.rebootBadly("fails", "ERROR")
	s.sickenAfterReboots("w1")
	s.start(config + replacing)
	s.Eventually(s.serverIs(server, "deleted"))
}

func (s realSite) replacesOneAtATime() {
	s.sickenAfterReboots("w1", "w2")
	s.start(s.createUsualCluster() + replacingTwo)
	first, second := s.magnum.Servers[0], s.magnum.Servers[1]
	s.Eventually(s.serverIs(first, "deleted"))
	s.addNode("w5")
	s.Must(s.serverIs(second, "ACTIVE")(), s.nodes["w1"].Remove(s.ctx))
	s.Eventually(s.serverIs(second, "deleted"))
	s.Must(s.nodes["w2"].Remove(s.ctx))
	s.clusterBecomes("UPDATE_COMPLETE", "HEALTHY")
	s.heatWasAsked([]string{first}, []string{second})
}

func (s realSite) goesOnAfterHeatHasFailed() {
	s.sickenAfterReboots("w1")
	s.start(s.createCluster("magnum-auto-healer", quotaFault) + replacingTwo)
	s.getsEvent("w1", "Warning RepairFailed", quotaFault)
	s.cure("w1")
	s.becomes("w1", "")
	s.clusterBecomes("UPDATE_FAILED", "UNHEALTHY")
	s.Must(namesNoNode(s.readCluster().HealthStatusReason))
	s.sicken("w2")
	s.Eventually(s.rebootsAre(s.magnum.Servers[1], 1))
}

func (s realSite) leavesHealthToMagnumsPoll() {
	healer := s.start(s.createCluster("draino", ""))
	s.MetricBecomes(healer, 1, "healer_provider_enabled")
	polled := func() error {
		reasons := fmt.Sprint(s.readCluster().HealthStatusReason)
		return bedtest.Equal("the health", reasons, "map[api:The cluster k8s is not accessible.]")
	}
	s.Eventually(polled)
	s.Throughout(3*aWhile, polled)
}

func (s realSite) logsInByTheDefaultDomain() {
	s.createUsualCluster()
	owner, err := s.cloud.Nova.GetAuthResult().(tokens.CreateResult).ExtractUser()
	s.Must(err)
	clouds := s.File(fmt.Sprintf("clouds: {edge: {auth: {auth_url: '%s', username: %[2]s, project_name: %[2]s, "+
		"password: %s, default_domain_id: %s}}}", s.cloud.AuthURL, openstack.Owner, openstack.Password, owner.Domain.ID))
	login := "openstack: {cloud: edge, clouds-file: " + clouds + "}\n"
	healer := s.start(realPace + login + "cluster-name: " + s.magnum.ID)
	s.MetricBecomes(healer, 1, "healer_provider_enabled")
}
