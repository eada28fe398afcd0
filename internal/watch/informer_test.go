package watch

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

func TestAWatchStartsAfreshIfEtcdHasGoneBack(t *testing.T) {
	for latest, wantExpired := range map[string]bool{"90": true, "100": false, "1000": false} {
		synctest.Test(t, func(t *testing.T) {
			back := time.Now().Add(time.Minute)
			_, err := reconnecting(&toolscache.ListWatch{
				ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
					return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: latest}}, nil
				},
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
					if time.Now().Before(back) {
						return nil, syscall.ECONNREFUSED
					}
					return watch.NewFake(), nil
				},
			}).WatchWithContext(t.Context(), metav1.ListOptions{ResourceVersion: "100"})
			if apierrors.IsResourceExpired(err) != wantExpired {
				t.Errorf("with etcd at %s and the cache at 100: %v", latest, err)
			}
		})
	}
}

func TestAListIsTrimmedPageByPage(t *testing.T) {
	whole := 0
	list, err := inTrimmedPages(func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if whole > 0 {
			t.Errorf("%d objects are still whole", whole)
		}
		whole = int(options.Limit)
		next := map[string]string{"": "second"}[options.Continue]
		return &corev1.PodList{
			ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: next}, Items: make([]corev1.Pod, whole),
		}, nil
	}, func(any) any { whole--; return &metav1.PartialObjectMetadata{} })(t.Context(), metav1.ListOptions{})
	if version, _ := meta.NewAccessor().ResourceVersion(list); err != nil || meta.LenList(list) != 2*pageSize ||
		version != "7" {
		t.Errorf("got %d objects at %q, %v", meta.LenList(list), version, err)
	}
}
