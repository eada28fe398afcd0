package bed_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The product's tests mean little unless these faults are real, so this one runs without the product.
func TestBedWithoutTheProduct(t *testing.T) {
	b, err := bed.Start(t.Context(), bed.Options{EndpointSlices: true, Audit: true})
	must(t, err)
	t.Cleanup(b.Stop)

	t.Run("the product's user is limited and audited", func(t *testing.T) {
		since := time.Now()
		product, err := client.New(b.ProductConfig, client.Options{Mapper: b.Client.RESTMapper()})
		must(t, err)
		if err := product.Create(t.Context(), bed.ServiceSpec{Namespace: "default", Name: "forbidden"}.Object()); err == nil {
			t.Fatal("the product's user could create a Service")
		}
		must(t, bed.Until(t.Context(), 10*time.Second, func() error {
			requests, err := b.ProductRequests(since)
			must(t, err)
			if len(requests) != 1 || !requests[0].IsWrite() || requests[0].Code != 403 {
				return fmt.Errorf("got %v, want one forbidden write", requests)
			}
			return nil
		}))
	})

	t.Run("a dead node's kubelet port times out", func(t *testing.T) {
		node, err := b.AddNode(t.Context(), bed.NodeSpec{Name: "mortal"})
		must(t, err)
		var object corev1.Node
		must(t, b.Client.Get(t.Context(), client.ObjectKey{Name: node.Name}, &object))
		dial := func() error {
			port := strconv.Itoa(int(object.Status.DaemonEndpoints.KubeletEndpoint.Port))
			connection, err := net.DialTimeout("tcp", net.JoinHostPort(object.Status.Addresses[0].Address, port), time.Second)
			if err != nil {
				return err
			}
			return connection.Close()
		}
		must(t, node.Die())
		var failure net.Error
		if err := dial(); !errors.As(err, &failure) || !failure.Timeout() {
			t.Fatalf("got %v, want a timeout", err)
		}
		must(t, node.Revive(t.Context()))
		must(t, dial())
	})

	t.Run("the stand-in follows pods and outlasts a cut", func(t *testing.T) {
		const vip = "192.0.2.1"
		ctx := t.Context()
		var segment standin.Segment
		awaitHolders := func(want ...string) {
			t.Helper()
			must(t, bed.Until(ctx, time.Minute, func() error {
				if got := segment.Holders(vip); !slices.Equal(got, want) {
					return fmt.Errorf("the VIP is on %v, want %v", got, want)
				}
				return nil
			}))
		}
		nodes := map[string]*bed.Node{}
		for _, name := range []string{"a", "b"} {
			nodes[name], err = b.AddNode(ctx, bed.NodeSpec{Name: name})
			must(t, err)
			_, err = nodes[name].StartKubeVIP(ctx, &segment, bed.KubeVIPSpec{Timings: standin.FastTimings})
			must(t, err)
			must(t, b.AddPod(ctx, bed.PodSpec{Namespace: "default", Name: name, Node: name, App: "web", NotReady: name == "b"}))
		}
		_, err = b.AddService(ctx, bed.ServiceSpec{Namespace: "default", Name: "web", VIP: vip})
		must(t, err)
		awaitHolders("a")

		must(t, b.SetPodReady(ctx, "default", "b", true))
		must(t, b.SetPodReady(ctx, "default", "a", false))
		awaitHolders("b")

		must(t, b.SetPodReady(ctx, "default", "a", true))
		nodes["b"].CutOff()
		awaitHolders("a")

		must(t, nodes["b"].Revive(ctx))
		must(t, nodes["a"].Die())
		awaitHolders("b")
		if got, want := segment.Path(vip), []string{"a", "b", "a", "b"}; !slices.Equal(got, want) {
			t.Errorf("the VIP went %v, want %v", got, want)
		}
	})

	t.Run("an annotated Service is refused while the webhook is down", func(t *testing.T) {
		must(t, b.InstallWebhookConfigurations(t.Context()))
		if _, err := b.AddService(t.Context(), bed.ServiceSpec{Namespace: "default", Name: "late", Priority: "a"}); err == nil {
			t.Fatal("the validator was not called")
		}
	})
}
