// Package install tests the chart and the shipped manifests on a real control plane, with cert-manager's own
// controllers and without kubelets. Run it with "make test-install".
package install
