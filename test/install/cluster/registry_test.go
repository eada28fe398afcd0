//go:build linux && cluster

package cluster

import (
	"io"
	"log"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/require"
)

const (
	registryAddress = controlPlaneAddress + ":5000"
	registryPath    = registryAddress + "/team"
	publishedImage  = registryPath + "/kube-vip-balancer:" + stampedVersion
)

func startRegistry(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", registryAddress)
	require.NoError(t, err)
	server := &http.Server{
		Handler:           registry.New(registry.Logger(log.New(io.Discard, "", 0))),
		ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}
