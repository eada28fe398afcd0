package bed

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RemediationConfig is the line of the healer's config that names InstallRemediation's template.
const RemediationConfig = "template: {api-version: remediation.example.com/v1, kind: RebootTemplate, " +
	"namespace: default, name: reboot, only-reboots: true}\n"

// InstallRemediation defines a remediator's kinds and template, and lets the healer use them. The caller plays the
// remediator.
func (b *Bed) InstallRemediation(ctx context.Context) error {
	return b.applyFile(ctx, "test/healer/testdata/remediation.yaml")
}

// Remediation returns the name of a node's remediation, as an object to read or write.
func Remediation(node string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "remediation.example.com/v1", "kind": "Reboot", "metadata": map[string]any{
			"namespace": "default", "name": node,
		},
	}}
}

// ConcludeRemediation sets the Succeeded condition of a node's remediation.
func (b *Bed) ConcludeRemediation(ctx context.Context, node string, succeeded bool, message string) error {
	remediation := Remediation(node)
	err := b.Client.Get(ctx, client.ObjectKeyFromObject(remediation), remediation)
	if err == nil {
		remediation.Object["status"] = map[string]any{"conditions": []any{
			map[string]any{"type": "Succeeded", "status": string(conditionStatus(succeeded)), "message": message},
		}}
		err = b.Client.Status().Update(ctx, remediation)
	}
	if err != nil {
		return fmt.Errorf("conclude the remediation of %s: %w", node, err)
	}
	return nil
}
