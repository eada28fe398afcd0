package bed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// apiServiceAddress is the first of the Service range, which the kubernetes Service gets.
var apiServiceAddress = net.IPv4(10, 96, 0, 1)

func (b *Bed) startControlPlane(ctx context.Context) error {
	start := b.startOneOfEach
	if len(b.options.Members) > 0 {
		start = b.startMembers
	}
	err := start()
	if err != nil {
		return err
	}
	b.Clientset, err = kubernetes.NewForConfig(b.Config)
	if err != nil {
		return fmt.Errorf("connect to the API server: %w", err)
	}
	err = b.APIServer.WaitUntil(ctx, func() error {
		if err := b.Clientset.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		// The API server makes these itself, but not before it is ready.
		for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, nodeLeaseNamespace} {
			if _, err := b.Clientset.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	b.Client, err = client.NewWithWatch(b.Config, client.Options{Scheme: scheme})
	if err != nil {
		return fmt.Errorf("connect to the API server: %w", err)
	}
	return nil
}

func (b *Bed) newControlPlaneProcess(name, path string, args ...string) *Process {
	process := b.NewProcess(name, path, args...)
	if b.options.Frugal {
		// Much of their time would go into collecting garbage, and into waking threads on other cores.
		process.Env = append(os.Environ(), "GOGC=400", "GOMAXPROCS=1")
	}
	return process
}

func (b *Bed) startEtcd() (url string, err error) {
	path, pathErr := controlPlaneBinary("etcd")
	clients, clientsErr := FreeAddress(loopback)
	if err := errors.Join(pathErr, clientsErr); err != nil {
		return "", err
	}
	url = "http://" + clients
	data := filepath.Join(b.Dir, "etcd")
	// Large, and of no use among kept logs.
	b.onStop(func() { _ = os.RemoveAll(data) })
	return url, b.newControlPlaneProcess("etcd", path,
		"--data-dir="+data,
		"--listen-client-urls="+url,
		"--advertise-client-urls="+url,
		"--listen-peer-urls=http://"+loopback+":0",
		"--unsafe-no-fsync",
	).Start()
}

func (b *Bed) startOneOfEach() error {
	etcdURL, etcdErr := b.startEtcd()
	path, pathErr := controlPlaneBinary("kube-apiserver")
	address, addressErr := FreeAddress(b.options.Address)
	if err := errors.Join(etcdErr, pathErr, addressErr); err != nil {
		return err
	}
	flags, err := b.prepareAPIServer(address)
	if err != nil {
		return err
	}
	own := []string{
		"--etcd-servers=" + etcdURL, "--bind-address=" + b.options.Address, "--advertise-address=" + b.options.Address,
	}
	b.APIServer = b.newControlPlaneProcess("kube-apiserver", path, append(own, flags...)...)
	return b.APIServer.Start()
}

// prepareAPIServer writes the credentials, and returns the flags that do not depend on where it runs.
func (b *Bed) prepareAPIServer(address string, otherAddresses ...net.IP) ([]string, error) {
	host, port, _ := net.SplitHostPort(address)
	dir := filepath.Join(b.Dir, "apiserver")
	ca, err := writeServingCertificate(dir, host, append(otherAddresses, apiServiceAddress)...)
	if err != nil {
		return nil, err
	}
	token, err := writeAPIServerSecrets(dir)
	if err != nil {
		return nil, err
	}
	b.Config = &rest.Config{
		Host:            "https://" + address,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	b.Kubeconfig = filepath.Join(b.Dir, "admin.kubeconfig")
	if err := WriteKubeconfig(b.Kubeconfig, b.Config); err != nil {
		return nil, err
	}

	flags := []string{
		"--secure-port=" + port,
		"--tls-cert-file=" + filepath.Join(dir, certificateFile),
		"--tls-private-key-file=" + filepath.Join(dir, keyFile),
		"--token-auth-file=" + filepath.Join(dir, tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=" + b.Config.Host,
		"--service-account-key-file=" + filepath.Join(dir, signingKeyFile),
		"--service-account-signing-key-file=" + filepath.Join(dir, signingKeyFile),
		"--service-cluster-ip-range=10.96.0.0/16",
	}
	if !b.options.RealPods {
		flags = append(flags,
			// A loopback address is not valid in the kubernetes Service's endpoints.
			"--endpoint-reconciler-type=none",
			// No controller runs that would make default ServiceAccounts or lift the not-ready taint.
			"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		)
	}
	if b.options.Frugal {
		flags = append(flags, "--enable-priority-and-fairness=false", "--feature-gates=APIResponseCompression=false")
	}
	if b.options.Audit {
		auditFlags, err := b.prepareAudit()
		if err != nil {
			return nil, err
		}
		flags = append(flags, auditFlags...)
	}
	return append(flags, b.options.APIServerFlags...), nil
}
