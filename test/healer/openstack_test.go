package healer

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider/openstack"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const allWell = "map[api:ok nodes:ok]"

func TestSoftRebootThenHardThenReplacement(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	s.start(whenBroken + cloud.config(byTrust) + replacing + "rebuild-delay-after-reboot: 1s")
	s.Eventually(cloud.healthIs("HEALTHY", allWell))
	cloud.change(func(c *cloudState) { c.token = "second" })
	s.sicken("w1")
	s.getsEvent("w1", "Normal RepairRequested", "soft reboot of server "+serverID)
	s.becomes("w1", "GaveUp marked cordoned")
	s.Must(cloud.rebootsAre("SOFT HARD")(), cloud.resizesAre(replacement)())
	s.Eventually(cloud.healthIs("UNHEALTHY", "map[w1:condition Broken fails]"))

	s.cure("w1")
	s.becomes("w1", "")
	s.Eventually(cloud.healthIs("HEALTHY", allWell))
	cloud.change(func(c *cloudState) { c.patches = 0 })
	s.stays(func() (err error) {
		cloud.change(func(c *cloudState) { err = bedtest.Equal("the number of patches at rest", c.patches, 0) })
		return err
	})
}

func TestRebootWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	cloud.change(func(c *cloudState) { c.loseReply = true })
	s.sicken("w1")
	healer := s.start(strings.Replace(whenBroken, "healthy-duration: 200ms", "healthy-duration: 1h", 1) +
		cloud.config(byTrust))
	s.getsEvent("w1", "Warning ProviderError", "504")
	s.getsEvent("w1", "Normal RepairRequested", "rebooted already")
	healer.Kill()
	s.forgetRequest("w1")
	s.Must(healer.Restart(s.ctx))
	s.MetricBecomes(healer, 1, "healer_events_total", "reason", "RepairRequested")
	s.Must(cloud.rebootsAre("SOFT")())

	// It passes its check, but is still under repair.
	s.cure("w1")
	s.Eventually(cloud.healthIs("UNHEALTHY", "map[w1:recovering]"))
}

func TestMagnumHoldsRepairsButNotEvacuation(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	cloud.change(func(c *cloudState) { c.enabled = "false" })
	s.sicken("w1")
	s.start(whenBroken + cloud.config(byTrust))
	s.getsEvent("w1", "Warning ProviderOff", "auto_healing_enabled")
	cloud.change(func(c *cloudState) { c.enabled, c.clusterStatus = "true", "UPDATE_IN_PROGRESS" })
	s.stays(s.is("w1", "Evacuating marked"))
	s.Must(cloud.healthIs("UNKNOWN", "map[]")())
	cloud.change(func(c *cloudState) {
		c.clusterStatus = "UPDATE_COMPLETE"
		c.stop("")
	})
	s.Eventually(cloud.rebootsAre("HARD"))
}

func TestFailedListingIsNotReportedAsHealthy(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	var refusing atomic.Bool
	s.start(whenBroken+cloud.config(byTrust), s.through(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if refusing.Load() {
			api = http.NotFoundHandler()
		}
		api.ServeHTTP(w, r)
	}))
	s.Eventually(cloud.healthIs("HEALTHY", allWell))
	refusing.Store(true)
	s.Eventually(cloud.healthIs("UNHEALTHY", "map[api:error]"))
}

func (s *site) openStack(text string) *openstack.Provider {
	c, err := config.Parse(strings.NewReader(text))
	s.Must(err)
	provider, err := openstack.New(c.OpenStack, c.ClusterName)
	s.Must(err)
	return provider
}

func TestKeystoneLogins(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	password := func(user, scope string) string {
		return `{"auth":{"identity":{"methods":["password"],"password":{"user":{` + user + `,"password":"p"}}},` +
			`"scope":{"project":{` + scope + `}}}}`
	}
	for credentials, login := range map[string]string{
		"trustee-id: trustee, trustee-password: secret, trust-id: trust, project-id: x": trustLogin,
		"user-id: u, password: p, project-id: x, domain-name: d":                        password(`"id":"u"`, `"id":"x"`),
		"username: u, password: p, project-name: x": password(
			`"domain":{"id":"default"},"name":"u"`, `"domain":{"id":"default"},"name":"x"`),
		"username: u, password: p, project-name: x, domain-name: d, user-domain-id: e": password(
			`"domain":{"id":"e"},"name":"u"`, `"domain":{"name":"d"},"name":"x"`),
		"token: t, project-id: x": `{"auth":{"identity":{"methods":["token"],"token":{"id":"t"}},` +
			`"scope":{"project":{"id":"x"}}}}`,
		"use-clouds: true, cloud: edge, password: p, clouds-file: " + s.File(
			"clouds: {edge: {auth: {user_id: u, password: older, project_id: x}}}"): password(`"id":"u"`, `"id":"x"`),
		"application-credential-id: a, application-credential-secret: s, project-id: x": `{"auth":{"identity":{` +
			`"application_credential":{"id":"a","secret":"s"},"methods":["application_credential"]}}}`,
	} {
		cloud.change(func(c *cloudState) { c.login = login })
		if err := s.openStack(cloud.config(credentials)).Enabled(s.ctx); err != nil {
			t.Errorf("%s: %v", credentials, err)
		}
	}
}

func TestCloudsFileIsReadAsOpenStacksOwnClientsReadIt(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	const user, inCorp, inLab = "username: u, password: 0123, ", `{"id":"corp"}`, `{"name":"lab"}`
	for entry, domains := range map[string][2]string{
		"auth: {" + user + "project_name: x, default_domain_id: corp}":                        {inCorp, inCorp},
		"auth: {" + user + "project_name: x, default_domain_name: lab}":                       {inLab, inLab},
		"auth: {" + user + "project_name: x, default_domain: corp}":                           {inCorp, inCorp},
		"auth: {" + user + "project_name: x, default_domain_id: corp, user_domain_name: lab}": {inLab, inCorp},
		"auth: {" + user + "tenant_name: x, project_domain_id: corp, user-domain-name: lab}":  {inLab, inCorp},
		"auth: {" + user + "project-name: x}, user_domain_id: corp, project_domain_name: lab": {inCorp, inLab},
	} {
		cloud.change(func(c *cloudState) {
			c.login = `{"auth":{"identity":{"methods":["password"],"password":{"user":{"domain":` + domains[0] +
				`,"name":"u","password":"0123"}}},"scope":{"project":{"domain":` + domains[1] + `,"name":"x"}}}}`
		})
		file := s.File("clouds: {edge: {" + entry + "}}")
		if err := s.openStack(cloud.config("cloud: edge, clouds-file: " + file)).Enabled(s.ctx); err != nil {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestMagnumOfAnyAgeAllowsHealing(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	for _, newest := range []int{9, 10, 14} {
		cloud.change(func(c *cloudState) { c.newestMicroversion = newest })
		if err := s.openStack(cloud.config(byTrust)).Enabled(s.ctx); err != nil {
			t.Errorf("up to the microversion 1.%d: %v", newest, err)
		}
	}
}

func TestNoHealthIsReportedThatMagnumsOwnPollWouldOverwrite(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	cloud.change(func(c *cloudState) { c.controller = "" })
	s.Must(s.openStack(cloud.config(byTrust)).Report(s.ctx, func(context.Context) map[string]string { return nil }))
	s.Must(cloud.healthIs("UNKNOWN", "map[]")())
}

func TestARebootThatHangsDoesNotHoldUpTheNextAttempt(t *testing.T) {
	for task, reboots := range map[string]string{
		"reboot_started": "HARD HARD", "reboot_pending_hard": "", "reboot_started_hard": "",
	} {
		t.Run(task, func(t *testing.T) {
			s := newSite(t, "w1", "w2")
			cloud := s.newCloud()
			cloud.change(func(c *cloudState) { c.serverStatus, c.task = "HARD_REBOOT", task })
			s.sicken("w1")
			s.start(whenBroken + cloud.config(byTrust) + replacing + noDelay)
			s.Eventually(cloud.resizesAre(replacement))
			s.Must(cloud.rebootsAre(reboots)())
		})
	}
}

func TestUntrustedKeystoneGetsNoPassword(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	cloud.caFile = ""
	err := s.openStack(cloud.config(byTrust)).Enabled(s.ctx)
	if err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnOpenStackProviderIDIsRebooted(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	nova := s.openStack(cloud.config(byTrust))
	// The server's reboot of an hour ago is not this attempt's.
	request := provider.Request{Number: 1, Started: time.Now(), Again: true}
	for id, valid := range map[string]bool{
		"": false, "aws:///" + serverID: false, "openstack:///x/" + serverID: false, "openstack://two/" + serverID: true,
	} {
		if _, err := nova.Repair(s.ctx, &corev1.Node{Spec: corev1.NodeSpec{ProviderID: id}}, request); (err == nil) != valid {
			t.Errorf("%q gives %v", id, err)
		}
	}
	s.Must(cloud.rebootsAre("SOFT")())
}

func TestWithoutMagnumOnlyTheLoginCounts(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	cloud.change(func(c *cloudState) { c.enabled = "false" })
	s.Must(s.openStack(cloud.config(byTrust + ", without-magnum: true")).Enabled(s.ctx))
}

func TestAFaultyCloudsFileIsNamed(t *testing.T) {
	s := newSite(t)
	for text, want := range map[string]string{
		"clouds: {other: {auth: {}}}": `"edge" not found`, "clouds: {edge: {region_name: two}}": "no auth",
		"clouds: {edge: {auth: {user_id: u}}}": "Keystone's URL",
	} {
		c, err := config.Parse(strings.NewReader(
			"cluster-name: k8s\nopenstack: {cloud: edge, clouds-file: " + s.File(text) + "}"))
		s.Must(err)
		if _, err := openstack.New(c.OpenStack, c.ClusterName); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestReplacementIsRequestedOnceWhateverIsLost(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	cloud.change(func(c *cloudState) { c.conflict = true })
	s.sickenAfterReboots("w1")
	healer := s.start(whenBroken + cloud.config(byTrust) + replacing)
	s.getsEvent("w1", "Warning RepairBlocked", "409")

	cloud.change(func(c *cloudState) { c.conflict, c.loseReply = false, true })
	s.getsEvent("w1", "Normal RepairRequested", "requested already")
	healer.Kill()
	s.forgetRequest("w1")
	s.Must(healer.Restart(s.ctx))
	s.MetricBecomes(healer, 1, "healer_events_total", "reason", "RepairRequested")
	s.Must(cloud.resizesAre(replacement)(), cloud.rebootsAre("")())
}

func TestAServerThatSomebodyHasTakenInHandIsLeftAlone(t *testing.T) {
	s := newSite(t, "w1", "w2")
	for words, change := range map[string]func(*cloudState){
		"is locked":         func(c *cloudState) { c.locked = true },
		"PAUSED":            func(c *cloudState) { c.serverStatus = "PAUSED" },
		"SUSPENDED":         func(c *cloudState) { c.serverStatus = "SUSPENDED" },
		"SHELVED_OFFLOADED": func(c *cloudState) { c.serverStatus = "SHELVED_OFFLOADED" },
		"migrating":         func(c *cloudState) { c.task = "migrating" },
		"stopped by":        func(c *cloudState) { c.stop("admin") },
	} {
		cloud := s.newCloud()
		cloud.change(change)
		s.sicken("w1")
		healer := s.start(whenBroken + cloud.config(byTrust))
		s.Eventually(s.isBlockedBy("w1", words))
		s.Must(s.is("w1", "Evacuating marked")(), cloud.rebootsAre("")(), healer.Stop())
	}
}

func TestMagnumsClusterAPIDriversHealByThemselves(t *testing.T) {
	s := newSite(t)
	cloud := s.newCloud()
	cloud.change(func(c *cloudState) { c.stackID = "kube-x7k2p" })
	err := s.openStack(cloud.config(byTrust)).Enabled(s.ctx)
	if err == nil || !strings.Contains(err.Error(), "Cluster API") {
		t.Errorf("got %v", err)
	}
}
