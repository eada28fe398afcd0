// Package config reads the healer's file, which is magnum-auto-healer's with a few more keys.
package config

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/document"
)

// The providers.
const (
	ProviderNone      = "none"
	ProviderTemplate  = "template"
	ProviderOpenStack = "openstack"
)

// Config is a valid file, with its defaults filled in. docs/healer.md describes each key.
type Config struct {
	Settings
	// The checks of a role that is not monitored are empty.
	ControlPlane, Workers Checks
}

// Settings are all but the checks.
type Settings struct {
	ClusterName             string        `key:"cluster-name"`
	DryRun                  bool          `key:"dry-run"`
	Provider                string        `key:"cloud-provider"`
	LeaderElect             bool          `key:"leader-elect"`
	MonitorInterval         time.Duration `key:"monitor-interval"`
	MonitorControlPlane     bool          `key:"master-monitor-enabled"`
	MonitorWorkers          bool          `key:"worker-monitor-enabled"`
	CheckDelayAfterAdd      time.Duration `key:"check-delay-after-add"`
	RebuildDelayAfterReboot time.Duration `key:"rebuild-delay-after-reboot"`
	RecheckInterval         time.Duration `key:"recheck-interval"`
	FailureThreshold        int           `key:"failure-threshold"`
	HealthyDuration         time.Duration `key:"healthy-duration"`
	EvacuationTimeout       time.Duration `key:"evacuation-timeout"`
	DrainTimeout            time.Duration `key:"drain-timeout"`
	Safety                  Safety        `key:"safety"`
	Kubernetes              Kubernetes    `key:"kubernetes"`
	OpenStack               OpenStack     `key:"openstack"`
	Template                Template      `key:"template"`
}

// Safety holds the limits.
type Safety struct {
	MaxTreated          Percent       `key:"max-treated"`
	MaxSick             Percent       `key:"max-sick"`
	CoolDown            time.Duration `key:"cool-down"`
	MaxAttempts         int           `key:"max-attempts"`
	ForgetAttemptsAfter time.Duration `key:"forget-attempts-after"`
	// Each of these allows a loss, so each is off by default.
	DeleteEmptyDirData        bool `key:"delete-emptydir-data"`
	OverrideDisruptionBudgets bool `key:"override-disruption-budgets"`
	ReplaceServers            bool `key:"replace-servers"`
	DeleteLocalVolumes        bool `key:"delete-local-volumes"`
}

// Kubernetes says how to reach the cluster.
type Kubernetes struct {
	APIHost    string `key:"api-host"`
	Kubeconfig string `key:"kubeconfig"`
}

// Percent is written with its sign, so that it cannot be taken for a count.
type Percent int

// Secret is text whose spaces may matter. Only line ends are trimmed.
type Secret string

// byProvider stands for a default that depends on the provider.
const byProvider = math.MinInt

func defaults() Settings {
	return Settings{
		LeaderElect:             true,
		MonitorInterval:         time.Minute,
		MonitorControlPlane:     true,
		MonitorWorkers:          true,
		CheckDelayAfterAdd:      10 * time.Minute,
		RebuildDelayAfterReboot: 20 * time.Minute, // bare metal can take 15 to boot
		RecheckInterval:         5 * time.Second,
		FailureThreshold:        3,
		HealthyDuration:         30 * time.Second,
		EvacuationTimeout:       time.Minute,
		DrainTimeout:            5 * time.Minute,
		Safety: Safety{
			MaxTreated: 20, MaxSick: 50, CoolDown: 15 * time.Minute, MaxAttempts: byProvider, ForgetAttemptsAfter: 6 * time.Hour,
		},
		Template: defaultTemplate,
	}
}

// A ConfigMap holds no more.
const maxFileSize = document.MiB

// Load reads a file.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	config, err := Parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Parse names the key of each fault that it finds.
func Parse(text io.Reader) (*Config, error) {
	tree, err := document.Settings(text, maxFileSize)
	if err != nil {
		return nil, err
	}
	if tree == nil {
		return nil, errors.New("the file is empty; write {} for the defaults")
	}
	file := struct {
		Settings    `key:",squash"`
		HealthCheck struct {
			Master []checkEntry `key:"master"`
			Worker []checkEntry `key:"worker"`
		} `key:"healthcheck"`
	}{Settings: defaults()}
	var f faults
	f.decode("", tree, &file)

	c, master, worker := &Config{Settings: file.Settings}, file.HealthCheck.Master, file.HealthCheck.Worker
	if master == nil && worker == nil {
		master = []checkEntry{{Type: typeCondition}}
		worker = master
	}
	// Checks that are not in use are read too, so that their faults are named.
	controlPlaneChecks := f.readChecks("healthcheck.master", master)
	workerChecks := f.readChecks("healthcheck.worker", worker)
	if c.MonitorControlPlane {
		c.ControlPlane = controlPlaneChecks
	}
	if c.MonitorWorkers {
		c.Workers = workerChecks
	}
	f.keepOwnTokenFromWorkers(c.Workers)
	f.require(c.MonitorInterval > 0, "monitor-interval", "must be more than 0s")
	f.require(c.RecheckInterval > 0, "recheck-interval", "must be more than 0s")
	f.require(c.EvacuationTimeout > 0, "evacuation-timeout", "must be more than 0s")
	f.require(c.DrainTimeout > 0, "drain-timeout", "must be more than 0s")
	f.require(c.FailureThreshold > 0, "failure-threshold", "must be at least 1")
	c.RecheckInterval = min(c.RecheckInterval, c.MonitorInterval)
	c.Provider = strings.ToLower(c.Provider)
	f.chooseProvider(c)
	if c.Safety.MaxAttempts == byProvider {
		c.Safety.MaxAttempts = Reboots
		if c.MagnumReplaces() {
			c.Safety.MaxAttempts++
		}
	}
	if c.MagnumReplaces() {
		f.require(c.ClusterName != "", "safety.replace-servers", "needs a Magnum cluster: Nova alone replaces no server")
		f.require(c.Safety.MaxAttempts > Reboots, "safety.max-attempts",
			"must be at least %d with replace-servers, because %d reboots come first", Reboots+1, Reboots)
	}
	f.require(c.Safety.MaxAttempts > 0, "safety.max-attempts", "must be at least 1")
	if err := f.err(); err != nil {
		return nil, err
	}
	return c, nil
}
