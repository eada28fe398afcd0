package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestMagnumFileHoweverItIsTyped(t *testing.T) {
	ready := Condition{Types: []string{"Ready"}, OKValues: []string{"True"}, UnhealthyDuration: 5 * time.Minute}
	sooner := ready
	sooner.UnhealthyDuration = 3 * time.Minute
	want := Config{Settings: defaults()}
	want.ClusterName, want.Provider = "5d12f6fd-a196-4bf0-ae4c-1f639a523a52", ProviderOpenStack
	want.MonitorInterval, want.CheckDelayAfterAdd = 30*time.Second, 20*time.Minute
	want.Safety.MaxAttempts = 2
	want.Workers = Checks{Conditions: []Condition{ready}}
	want.ControlPlane = Checks{Conditions: []Condition{sooner}, Endpoints: []Endpoint{
		{
			Protocol: "https", Port: 6443, Paths: []string{"/healthz"}, OKCodes: []int{200},
			UnhealthyDuration: 3 * time.Minute, Timeout: 5 * time.Second,
		},
	}}
	want.OpenStack = OpenStack{
		AuthURL: "https://keystone.example/v3", UserID: "trustee", Password: "0123", TrustID: "trust", Region: "RegionOne",
	}

	clean, err := os.ReadFile("testdata/magnum.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for name, replacements := range map[string][]string{
		"clean":            {},
		"CR alone":         {"\n", "\r"},
		"CRLF and BOM":     {"cluster-name", "\ufeffcluster-name", "\n", "\r\n"},
		"document markers": {"cluster-name", "---\ncluster-name", "RegionOne\n", "RegionOne\n---\n"},
		"case": {
			"dry-run: false", "Dry-Run: No", "NodeCondition", "nodecondition", `["True"]`, "[true]",
			"30s", "30S", "port:", "Port:",
		},
		"quotes": {
			"6443", `"6443"`, "elect: true", `elect: "true"`, "30s", `" 30 s "`, "RegionOne", `"RegionOne "`,
		},
		"bare lists":   {`["/healthz"]`, "healthz", "[200]", "200", `["Ready"]`, "Ready"},
		"empty values": {"leader-elect: true", "leader-elect:\nsafety:\nkubernetes:", "port: 6443", "port:"},
		"block scalar": {"password: 0123", "password: |\n    0123"},
		"merge":        {"port: 6443", "<<: {port: 6443}"},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(&want, mustParse(t, strings.NewReplacer(replacements...).Replace(string(clean)))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, "{}")
	ready := Checks{Conditions: []Condition{
		{Types: []string{"Ready"}, OKValues: []string{"True"}, UnhealthyDuration: 5 * time.Minute}},
	}
	got := []any{
		c.Provider, c.DryRun, c.LeaderElect, c.MonitorInterval, c.CheckDelayAfterAdd, c.HealthyDuration,
		c.Safety, c.ControlPlane, c.Workers,
	}
	want := []any{
		"none", false, true, time.Minute, 10 * time.Minute, 30 * time.Second,
		Safety{20, 50, 15 * time.Minute, 2, 6 * time.Hour, false, false, false, false}, ready, ready,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	c = mustParse(t, "master-monitor-enabled: false")
	if len(c.ControlPlane.Conditions) > 0 || len(c.Workers.Conditions) != 1 {
		t.Errorf("with only workers monitored the checks are %v and %v", c.ControlPlane, c.Workers)
	}
	c = mustParse(t, "healthcheck: {master: [], worker: []}")
	if len(c.ControlPlane.Conditions)+len(c.Workers.Conditions) > 0 {
		t.Errorf("empty lists give the checks %v and %v", c.ControlPlane, c.Workers)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	worker := func(entry string) string { return "healthcheck: {worker: [" + entry + "]}" }
	endpoint := func(params string) string { return worker("{type: Endpoint, params: {" + params + "}}") }
	for text, want := range map[string]string{
		"# nothing\n":                       "the file is empty",
		"openstack: {region: a}":            "cluster-name: must name",
		"dryrun: true":                      "dryrun: unknown key",
		"dryrun:":                           "dryrun: unknown key",
		"'-': {}":                           "-: unknown key",
		"openstack: {pasword: x}":           "openstack.pasword: unknown key",
		"healthcheck: {workers: []}":        "healthcheck.workers: unknown key",
		"dry-run: true\ndry-run: false":     "already defined",
		"dry-run: true\nDry-Run: false":     "Dry-Run",
		"dry-run: true\nsafety: {~: 1}":     `line 2: the key "~" under safety is null`,
		"safety: {[a]: 1}":                  "line 1: a key under safety is a list or a map",
		"- dry-run: true":                   "line 1: not a map",
		"dry-run: maybe":                    `dry-run: "maybe" is neither true nor false`,
		"monitor-interval: 60":              `monitor-interval: "60" is not a duration`,
		"monitor-interval: 0s":              "monitor-interval: must be more",
		"healthy-duration: -1s":             "healthy-duration",
		"safety: {max-treated: 2}":          `safety.max-treated: "2" is not a percentage`,
		"safety: {max-attempts: 0}":         "safety.max-attempts",
		"dry-run: true\n---\ndry-run: true": "line 2: a second YAML document",
		"cloud-provider: aws":               `unknown provider "aws"`,
		"cloud-provider: openstack":         "openstack.auth-url",
		"template: {kind: Reboot}":          "template.kind",

		"template: {name: a}\nopenstack: {region: b}":                          "cloud-provider: must choose",
		worker("{type: Endpoint, prams: {}}"):                                  "healthcheck.worker[0].prams: unknown key",
		worker("{type: NodeCondition, params: {ok-values: [Ture]}}"):           `"Ture" is not True, False or Unknown`,
		worker("{type: NodeCondition, params: {types: [Ready DiskPressure]}}"): "not the name of one condition",
		endpoint("port: 70000"):                                                "70000 is not a port",
		endpoint("ok-codes: [2xx]"):                                            `"2xx" is not a whole number`,
		endpoint("endpoints: ['http://host.example/']"):                        "the host is always the node",
		endpoint("protocol: HTTP, require-token: true"):                        "only over verified TLS",

		endpoint("require-token: true"):     "the healer's own token to every worker",
		endpoint("token: a, token-file: b"): "token-file: excludes token",

		"template: {kind: Metal3RemediationTemplate, only-reboots: true}":          "can delete the machine",
		"openstack: {without-magnum: true}\nsafety: {replace-servers: true}":       "needs a Magnum cluster",
		"openstack: {region: a}\nsafety: {replace-servers: true, max-attempts: 2}": "must be at least 3",

		worker("{type: Ping}"):     `healthcheck.worker[0].type: unknown check type "Ping"`,
		endpoint("types: [Ready]"): "healthcheck.worker[0].params.types: unknown key",
	} {
		if _, err := Parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestOnlyARemediatorThatIsKnownToRebootIsTakenToKeepTheDisks(t *testing.T) {
	for kind, want := range map[string]bool{
		"SelfNodeRemediationTemplate": false, "FenceAgentsRemediationTemplate": false,
		"MachineDeletionRemediationTemplate": true, "Metal3RemediationTemplate": true,
		"OurOwnTemplate": true, "OurOwnTemplate, only-reboots: true": false,
	} {
		c := mustParse(t, "template: {api-version: a.example/v1, namespace: a, name: a, kind: "+kind+"}")
		if got := c.RemediatorMayDelete(); got != want {
			t.Errorf("%s may delete: got %t, want %t", kind, got, want)
		}
	}
}

func TestOversizedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "healer.yaml")
	if err := os.WriteFile(path, []byte(strings.Repeat("\n", int(maxFileSize))+"dry-run: true"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestEveryKeyOfMagnumsOpenStackBlockIsAccepted(t *testing.T) {
	text := "cluster-name: k8s\nopenstack:\n  auth-url: https://keystone.example\n  os-endpoint-type: public\n" +
		"  tls-insecure: true\n  use-clouds: true\n"
	for key := range strings.FieldsSeq(`user-id username password token project-id project-name trust-id trustee-id
		trustee-password domain-id domain-name project-domain-id project-domain-name user-domain-id user-domain-name region
		ca-file CAFileContents cert-file key-file clouds-file cloud application-credential-id application-credential-name
		application-credential-secret`) {
		text += "  " + key + ": x\n"
	}
	if c := mustParse(t, text); c.OpenStack.Token != "x" || c.OpenStack.CloudsFile != "x" || c.OpenStack.Cloud != "x" {
		t.Errorf("got %+v", c.OpenStack)
	}
}

func TestBareMetalHasTimeToBoot(t *testing.T) {
	if got := mustParse(t, "{}").RebuildDelayAfterReboot; got <= 15*time.Minute {
		t.Errorf("a node is fenced again %s after its repair", got)
	}
}
