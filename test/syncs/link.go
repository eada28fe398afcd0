package syncs

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// APILink is a way to the API server that can be held up.
type APILink struct {
	// Flag has a kafka-sync use the link.
	Flag string
	// Mutex, while locked, keeps all answers from the sync.
	sync.Mutex
}

// NewAPILink opens a link.
func (s *Site) NewAPILink() *APILink {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.Cleanup(func() { _ = listener.Close() })
	config, path := rest.CopyConfig(shared.kafka.Config), filepath.Join(s.TempDir(), "kubeconfig")
	config.Host = "https://" + listener.Addr().String()
	s.Must(bed.WriteKubeconfig(path, config))
	link := &APILink{Flag: "--kubeconfig=" + path}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go link.carry(near, strings.TrimPrefix(s.Config.Host, "https://"))
		}
	}()
	return link
}

func (l *APILink) carry(near net.Conn, server string) {
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(lockedWriter{near, l}, far)
}

type lockedWriter struct {
	io.Writer
	sync.Locker
}

func (w lockedWriter) Write(data []byte) (int, error) {
	w.Lock()
	defer w.Unlock()
	return w.Writer.Write(data)
}

// Certificate returns a certificate for 127.0.0.1 followed by its authority's, and its key, in PEM.
func (s *Site) Certificate() (chain, key string) {
	chainPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	s.Must(err)
	return string(chainPEM), string(keyPEM)
}
