package operator

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	// Several at once, so that the API server keeps several connections to the webhook.
	writers    = 3
	writePause = 50 * time.Millisecond
	// margin is how many writes come before the action, and after it.
	margin = 30
)

// UnderWrites runs action under a steady stream of Service writes that each need the webhook, and fails the test
// if one of them fails. None is tried twice.
func UnderWrites(t *testing.T, b *bed.Bed, action func()) {
	t.Helper()
	callsBefore := validatorAnswers(t, b)
	streaming, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	stop := func() { cancel(); running.Wait() }
	defer stop()

	var writes, failures atomic.Int64
	for writer := range writers {
		spec := bed.ServiceSpec{
			Namespace: metav1.NamespaceDefault, Name: fmt.Sprint("stream-", writer), Priority: GoodPriority,
		}
		service, err := b.AddService(t.Context(), spec)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, b.Client.Delete(context.Background(), service)) })
		running.Go(func() {
			for turn := 0; bed.Sleep(streaming, writePause) == nil; turn++ {
				if err := changePriority(t.Context(), b, service, turn); err != nil && failures.Add(1) <= 5 {
					t.Errorf("a write failed at %s: %v", time.Now().Format(time.TimeOnly), err)
				}
				writes.Add(1)
			}
		})
	}
	awaitMargin := func() {
		want := writes.Load() + margin
		Eventually(t, func() error {
			if got := writes.Load(); got < want {
				return fmt.Errorf("%d writes, want %d", got, want)
			}
			return nil
		})
	}
	awaitMargin()
	action()
	awaitMargin()
	stop()

	t.Logf("%d of %d writes failed", failures.Load(), writes.Load())
	require.GreaterOrEqual(t, validatorAnswers(t, b)-callsBefore, writes.Load(),
		"the webhook did not answer for some writes")
}

// changePriority never repeats a value, because the API server calls the webhook only for a change.
func changePriority(ctx context.Context, b *bed.Bed, service *corev1.Service, turn int) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"node-1, spare-%d"}}}`, bed.PriorityAnnotation, turn)
	return b.Client.Patch(ctx, service, client.RawPatch(types.MergePatchType, patch))
}

func validatorAnswers(t *testing.T, b *bed.Bed) int64 {
	metrics, err := b.APIServerMetrics(t.Context())
	require.NoError(t, err)
	calls, err := metrics.Sum(bed.WebhookCallsMetric, "name", "validate-service.kube-vip-balancer.io")
	require.NoError(t, err)
	// The metric is absent until a call has failed.
	misses, _ := metrics.Sum(bed.WebhookMissesMetric, "name", "validate-service.kube-vip-balancer.io")
	return int64(calls - misses)
}
