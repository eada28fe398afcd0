package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer"
	"github.com/kube-vip-balancer/kube-vip-balancer/certs"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/scrape"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// serverFlags are the flags of the commands that run in the cluster.
type serverFlags struct {
	kubeconfig     string
	namespace      string
	metricsAddress string
	metricsSecure  bool
	metricsCertDir string
	probeAddress   string
	logLevel       slog.Level
	// apiServer overrides the kubeconfig's. Only the healer's config file sets it.
	apiServer string
	failFast  bool
}

func (f *serverFlags) bind(command *cobra.Command, metricsAddress, probeAddress string) {
	command.GroupID = serverGroup
	flags := command.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "",
		"kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.StringVar(&f.namespace, "namespace", "kube-vip-balancer", "namespace of the balancer's own Leases")
	flags.StringVar(&f.metricsAddress, "metrics-bind-address", metricsAddress, `address for /metrics, or "0" for none`)
	flags.BoolVar(&f.metricsSecure, "metrics-secure", true,
		"serve metrics over HTTPS, to callers whom Kubernetes authorises")
	flags.StringVar(&f.metricsCertDir, "metrics-cert-dir", "",
		"folder that holds tls.crt and tls.key for the metrics (default: a self-signed certificate)")
	flags.StringVar(&f.probeAddress, "health-probe-bind-address", probeAddress,
		`address for /healthz and /readyz, or "0" for none`)
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "least `level` to log: debug, info or error")
}

// run serves with the caches of a snapshot, which setUp puts to use.
func (f *serverFlags) run(command *cobra.Command, options manager.Options,
	setUp func(manager.Manager, *watch.Watches) error,
) error {
	// Nearly all of the heap is caches. Go's default would let garbage double it.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	options.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return snapshot.Mapper(), nil }
	return f.serve(command, options, func(mgr manager.Manager) error {
		watches := &watch.Watches{Informers: mgr.GetCache()}
		return errors.Join(mgr.AddReadyzCheck("caches", watches.Check), setUp(mgr, watches))
	})
}

// serve has setUp complete a manager, and runs it until the command's context ends. From here on all output is JSON.
func (f *serverFlags) serve(command *cobra.Command, options manager.Options, setUp func(manager.Manager) error) error {
	handler := slog.NewJSONHandler(notice.JSONLog{Writer: os.Stderr}, &slog.HandlerOptions{Level: f.logLevel})
	logger := logr.FromSlogHandler(handler)
	log.SetLogger(logger)
	klog.SetLogger(logger)
	// net/http reports a failed TLS handshake to the standard logger.
	slog.SetDefault(slog.New(handler))
	logger.Info("Starting", "command", command.Name(), "version", version)

	mgr, err := f.newManager(options)
	if err == nil {
		err = setUp(mgr)
	}
	if err == nil {
		err = mgr.Start(command.Context())
	}
	if err != nil {
		command.SilenceErrors = true
		logger.Error(err, "Stopping")
	}
	return err
}

func (f *serverFlags) newManager(options manager.Options) (manager.Manager, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	overrides := &clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: f.apiServer}}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent = "kube-vip-balancer/" + version
	config.QPS, config.Burst = 25, 50
	if f.failFast {
		balancer.FailFast(config)
	}

	options.HealthProbeBindAddress = f.probeAddress
	options.Metrics = f.metricsOptions()
	mgr, err := manager.New(config, options)
	if err != nil {
		return nil, fmt.Errorf("setting up: %w", err)
	}
	return mgr, mgr.AddHealthzCheck("ping", healthz.Ping)
}

func (f *serverFlags) metricsOptions() metricsserver.Options {
	options := metricsserver.Options{BindAddress: f.metricsAddress, SecureServing: f.metricsSecure}
	if f.metricsSecure {
		options.FilterProvider = scrape.NewFilter
	}
	if f.metricsCertDir != "" {
		options.TLSOpts = []func(*tls.Config){certs.ReadOnHandshake(f.metricsCertDir)}
	}
	return options
}
