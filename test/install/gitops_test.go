package install

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const annotatedService = `
apiVersion: v1
kind: Service
metadata:
  name: %s
  namespace: default
  annotations: {kube-vip.io/loadbalancerIPs: %s, kubeVipBalancePriority: "node-2, node-1"}
spec: {type: LoadBalancer, ports: [{port: 80}]}
`

// apply does not force, so it fails where something else has taken a field over.
func (s *site) apply(t *testing.T, object *unstructured.Unstructured, options ...client.ApplyOption,
) (*unstructured.Unstructured, error) {
	result := object.DeepCopy()
	return result, s.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(result),
		append(options, client.FieldOwner("gitops"))...)
}

// sync goes through the objects in their order, again and again until none fails.
func (s *site) sync(t *testing.T, objects []*unstructured.Unstructured) {
	operator.Eventually(t, func() (failures error) {
		for _, object := range objects {
			_, err := s.apply(t, object)
			failures = errors.Join(failures, err)
		}
		return failures
	})
}

// differences names each field of want that live lacks, or has with another value.
func differences(path string, want, live any) (paths []string) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range want {
			if key == "stringData" {
				continue // it is stored as data, which the dry run compares
			}
			paths = append(paths, differences(path+"."+key, value, fields[key])...)
		}
	case []any:
		items, _ := live.([]any)
		if len(items) != len(want) {
			return []string{path}
		}
		for i := range want {
			paths = append(paths, differences(fmt.Sprintf("%s[%d]", path, i), want[i], items[i])...)
		}
	default:
		if fmt.Sprint(want) != fmt.Sprint(live) {
			return []string{fmt.Sprintf("%s is %v, not %v", path, live, want)}
		}
	}
	return paths
}

// checkNoDrift asks both ways: whether the cluster has what was written, and whether applying it would change anything.
func (s *site) checkNoDrift(t *testing.T, objects []*unstructured.Unstructured) {
	for _, object := range objects {
		name := object.GetKind() + " " + object.GetName()
		live := object.DeepCopy()
		var applied *unstructured.Unstructured
		operator.Eventually(t, func() (err error) {
			applied, err = s.apply(t, object, client.DryRunAll)
			if err != nil {
				return err
			}
			return errors.Join(s.Client.Get(t.Context(), client.ObjectKeyFromObject(object), live),
				bedtest.Equal("the version of "+name, live.GetResourceVersion(), applied.GetResourceVersion()))
		})
		assert.Empty(t, differences(name, object.Object, live.Object))
		applied.SetManagedFields(nil)
		live.SetManagedFields(nil)
		assert.Equal(t, live.Object, applied.Object, name)
	}
}

func TestGitOpsConvergesInEitherOrderWithNoDrift(t *testing.T) {
	for name, reversed := range map[string]bool{"Services last": false, "Services first and Namespaces last": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "edge")
			s.addKubeVip(t, "node-1", "node-2")
			flags := []string{"--values=testdata/companions.yaml", "--values=testdata/network-policy.yaml",
				"--set=policies.all.spread=all,commonLabels.team=edge,commonAnnotations.owner=edge"}
			manifest, err := render(t, flags...)
			require.NoError(t, err)
			again, err := render(t, flags...)
			require.NoError(t, err)
			require.Equal(t, manifest, again, "each rendering must be the same")

			objects := decode(t, manifest+"\n---"+fmt.Sprintf(annotatedService, "early", "192.0.2.10"))
			if reversed {
				slices.Reverse(objects)
			}
			s.sync(t, objects)
			secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
			operator.Eventually(t, func() error {
				return operator.CheckTrusts(t.Context(), s.Bed, secret.Data[operator.CAKey])
			})
			// Before runPod, whose route to the webhook edits these objects.
			s.checkNoDrift(t, objects)

			s.runPod(t)
			s.awaitWorking(t, secret, secret.Data[operator.CAKey])
			late := decode(t, fmt.Sprintf(annotatedService, "late", "192.0.2.11"))
			s.sync(t, late)
			for _, service := range []string{"early", "late"} {
				require.NoError(t, s.SetEndpoints(t.Context(), "default", service, "node-1", "node-2"))
				operator.Eventually(t, func() error {
					holder, err := s.LeaseHolder(t.Context(), "default", service)
					return errors.Join(err, bedtest.Equal("the holder of "+service, holder, "node-2"))
				})
			}
			s.checkNoDrift(t, slices.DeleteFunc(append(objects, late...), func(object *unstructured.Unstructured) bool {
				return object.GetNamespace() != "default" && object.GetKind() != "VIPPolicy"
			}))
		})
	}
}
