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
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// The product's tests mean little unless these faults are real, so this one runs without the product.
func TestBedWithoutTheProduct(t *testing.T) {
	b := bedtest.Start(t, bed.Options{EndpointSlices: true, Audit: true})

	t.Run("the product's user is limited and audited", func(t *testing.T) {
		must := bedtest.T{TB: t}.Must
		since := time.Now()
		product, err := client.New(b.ProductConfig, client.Options{Mapper: b.Client.RESTMapper()})
		must(err)
		if err := product.Create(t.Context(), bed.ServiceSpec{Namespace: "default", Name: "forbidden"}.Object()); err == nil {
			t.Fatal("the product's user could create a Service")
		}
		must(bed.Until(t.Context(), 10*time.Second, func() error {
			requests, err := b.ProductRequests(since)
			must(err)
			if len(requests) != 1 || !requests[0].IsWrite() || requests[0].Code != 403 {
				return fmt.Errorf("got %v, want one forbidden write", requests)
			}
			return nil
		}))
	})

	t.Run("a dead node's kubelet port times out", func(t *testing.T) {
		must := bedtest.T{TB: t}.Must
		node, err := b.AddNode(t.Context(), bed.NodeSpec{Name: "mortal"})
		must(err)
		var object corev1.Node
		must(b.Client.Get(t.Context(), client.ObjectKey{Name: node.Name}, &object))
		dial := func() error {
			port := strconv.Itoa(int(object.Status.DaemonEndpoints.KubeletEndpoint.Port))
			connection, err := net.DialTimeout("tcp", net.JoinHostPort(object.Status.Addresses[0].Address, port), time.Second)
			if err != nil {
				return err
			}
			return connection.Close()
		}
		must(node.Die())
		var failure net.Error
		if err := dial(); !errors.As(err, &failure) || !failure.Timeout() {
			t.Fatalf("got %v, want a timeout", err)
		}
		must(node.Revive(t.Context()))
		must(dial())
	})

	t.Run("the stand-in follows pods and outlasts a cut", func(t *testing.T) {
		must := bedtest.T{TB: t}.Must
		const vip = "192.0.2.1"
		ctx := t.Context()
		var segment standin.Segment
		awaitHolders := func(want ...string) {
			t.Helper()
			must(bed.Until(ctx, time.Minute, func() error {
				if got := segment.Holders(vip); !slices.Equal(got, want) {
					return fmt.Errorf("the VIP is on %v, want %v", got, want)
				}
				return nil
			}))
		}
		var err error
		nodes := map[string]*bed.Node{}
		for _, name := range []string{"a", "b"} {
			nodes[name], err = b.AddNode(ctx, bed.NodeSpec{Name: name})
			must(err)
			_, err = nodes[name].StartKubeVIP(ctx, &segment, bed.KubeVIPSpec{Timings: standin.FastTimings})
			must(err)
			must(b.AddPod(ctx, bed.PodSpec{Namespace: "default", Name: name, Node: name, App: "web", NotReady: name == "b"}))
		}
		_, err = b.AddService(ctx, bed.ServiceSpec{Namespace: "default", Name: "web", VIP: vip})
		must(err)
		awaitHolders("a")

		must(b.SetPodReady(ctx, "default", "b", true))
		must(b.SetPodReady(ctx, "default", "a", false))
		awaitHolders("b")

		must(b.SetPodReady(ctx, "default", "a", true))
		nodes["b"].CutOff()
		awaitHolders("a")

		must(nodes["b"].Revive(ctx))
		must(nodes["a"].Die())
		awaitHolders("b")
		if got, want := segment.Path(vip), []string{"a", "b", "a", "b"}; !slices.Equal(got, want) {
			t.Errorf("the VIP went %v, want %v", got, want)
		}
	})

	t.Run("only a malformed annotation is refused while the webhook is down", func(t *testing.T) {
		must := bedtest.T{TB: t}.Must
		must(b.InstallWebhookConfigurations(t.Context()))
		late := bed.ServiceSpec{Namespace: "default", Name: "late", Priority: "a"}
		must(b.Client.Create(t.Context(), late.Object(), client.DryRunAll))
		late.Priority = "a b"
		bedtest.T{TB: t}.Eventually(func() error {
			err := b.Client.Create(t.Context(), late.Object(), client.DryRunAll)
			return bedtest.Equal("refused", bed.RefusedByPolicy(err), true)
		})
	})
}
