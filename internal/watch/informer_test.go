package watch

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestAWatchIsTriedWithinASecondOfTheAPIServersReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back, forbidden := time.Now().Add(10*time.Minute), errors.New("forbidden")
		_, err := reconnecting(&toolscache.ListWatch{
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
				if time.Now().Before(back) {
					return nil, syscall.ECONNREFUSED
				}
				return nil, forbidden
			},
		}).WatchWithContext(t.Context(), metav1.ListOptions{})
		if late := time.Since(back); !errors.Is(err, forbidden) || late > time.Second {
			t.Errorf("got %v, %s after the API server was back", err, late)
		}
	})
}
