package bed

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
	tokenFile       = "tokens.csv"
	signingKeyFile  = "service-accounts.key"
)

// writeServingCertificate returns the bundle that a client must trust.
func writeServingCertificate(dir, host string, more ...net.IP) ([]byte, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey(host, more, nil)
	if err == nil {
		err = errors.Join(cert.WriteCert(filepath.Join(dir, certificateFile), chain),
			keyutil.WriteKey(filepath.Join(dir, keyFile), key))
	}
	if err != nil {
		return nil, fmt.Errorf("make a serving certificate: %w", err)
	}
	return chain, nil
}

func writeAPIServerSecrets(dir string) (adminToken string, err error) {
	adminToken = rand.Text()
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err == nil {
		err = errors.Join(
			keyutil.WriteKey(filepath.Join(dir, signingKeyFile), signingKey),
			os.WriteFile(filepath.Join(dir, tokenFile), []byte(adminToken+",admin,admin,system:masters\n"), 0o600),
		)
	}
	if err != nil {
		return "", fmt.Errorf("make the API server's secrets: %w", err)
	}
	return adminToken, nil
}

// WriteKubeconfig saves the server, authority and token of config, making folders as needed.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "bed"
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
	if err != nil {
		return fmt.Errorf("write a kubeconfig: %w", err)
	}
	return nil
}
