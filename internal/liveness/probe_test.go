package liveness_test

import (
	"net"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/liveness"
)

func listen(t *testing.T) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestOneLostHandshakeIsNoSilence(t *testing.T) {
	listener := listen(t)
	go func() {
		ignored, err := listener.Accept()
		if err != nil {
			return
		}
		t.Cleanup(func() { _ = ignored.Close() })
		if answered, err := listener.Accept(); err == nil {
			_ = answered.Close()
		}
	}()
	if !liveness.ProbeTLS(t.Context(), 5*time.Second, listener.Addr().String())[0] {
		t.Error("the second connection was not tried")
	}
}

func TestAKubeletThatAcceptsAndSaysNothingIsSilent(t *testing.T) {
	if liveness.ProbeTLS(t.Context(), 200*time.Millisecond, listen(t).Addr().String())[0] {
		t.Error("it counts as an answer")
	}
}
