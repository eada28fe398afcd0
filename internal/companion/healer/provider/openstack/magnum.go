package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/containerinfra/v1/clusters"
)

const enabledLabel, controllerLabel = "auto_healing_enabled", "auto_healing_controller"

// chooseMicroversion never takes "latest", whose fields change: 1.13 drops stack_id. 1.10 is the first that updates a
// cluster without default workers, and 1.9 the first with node groups.
func (p *Provider) chooseMicroversion(ctx context.Context, magnum *gophercloud.ServiceClient) error {
	magnum.Microversion = "1.10"
	_, err := p.getCluster(ctx, magnum)
	if gophercloud.ResponseCodeIs(err, http.StatusNotAcceptable) {
		magnum.Microversion = "1.9"
		return nil
	}
	return err
}

// Enabled follows the Magnum cluster. Without one, it asks only that the login works.
func (p *Provider) Enabled(ctx context.Context) error {
	_, cluster, err := p.readCluster(ctx)
	if cluster == nil {
		return err
	}
	return allowsHealing(cluster)
}

func isComplete(cluster *clusters.Cluster) bool {
	return strings.HasSuffix(cluster.Status, "_COMPLETE")
}
func hasFailed(cluster *clusters.Cluster) bool { return strings.HasSuffix(cluster.Status, "_FAILED") }

// allowsHealing takes a failed update too. Magnum has then stopped changing servers, and stays so until somebody acts.
func allowsHealing(cluster *clusters.Cluster) error {
	atRest := isComplete(cluster) || hasFailed(cluster)
	if !atRest || strings.HasPrefix(cluster.Status, "DELETE_") {
		return errors.New(describeStatus(cluster))
	}
	// Heat names a stack by a UUID. The Cluster API drivers put a name of their own there.
	if uuid.Validate(cluster.StackID) != nil {
		return errors.New("the Magnum cluster is run by a Cluster API driver, which does its own healing")
	}
	if enabled, _ := strconv.ParseBool(strings.TrimSpace(cluster.Labels[enabledLabel])); !enabled {
		return fmt.Errorf("the Magnum cluster's label %s is not true", enabledLabel)
	}
	return nil
}

// describeStatus prefers the faults, which have Heat's reasons. The status's own reason only names the node groups.
func describeStatus(cluster *clusters.Cluster) string {
	status := "the Magnum cluster's status is " + cluster.Status
	reasons := slices.Compact(slices.Sorted(maps.Values(cluster.Faults)))
	reason := cmp.Or(strings.Join(reasons, "; "), cluster.StatusReason)
	if reason == "" {
		return status
	}
	return fmt.Sprintf("%s (%s)", status, reason)
}

// takesReports is false while Magnum would drop a report, and where its own poll would overwrite one.
func takesReports(cluster *clusters.Cluster) bool {
	pollsByItself := cluster.Labels[controllerLabel] != "magnum-auto-healer"
	return allowsHealing(cluster) == nil && isComplete(cluster) && !pollsByItself
}

// Report patches the cluster's health status, if it has changed and Magnum takes reports.
func (p *Provider) Report(ctx context.Context, faults func(context.Context) map[string]string) error {
	if err := p.reporting.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("waiting for another health report: %w", err)
	}
	defer p.reporting.Release(1)
	cloud, cluster, err := p.readCluster(ctx)
	switch {
	case cluster == nil:
		return err
	// If Heat deleted a server and then failed, there is no Node left to carry an Event with the reason.
	case hasFailed(cluster):
		return fmt.Errorf("no health can be reported while %s", describeStatus(cluster))
	case !takesReports(cluster):
		return nil
	}
	status, reasons := "UNHEALTHY", faults(ctx)
	if len(reasons) == 0 {
		status, reasons = "HEALTHY", map[string]string{"api": "ok", "nodes": "ok"}
	}
	same := func(ours string, theirs any) bool { return theirs == ours }
	if cluster.HealthStatus == status && maps.EqualFunc(reasons, cluster.HealthStatusReason, same) {
		return nil
	}
	// Magnum takes the reasons as text and reads it as a Python literal, which a JSON object of strings is.
	text, err := json.Marshal(reasons)
	if err == nil {
		err = clusters.Update(ctx, cloud.magnum, url.PathEscape(p.cluster), []clusters.UpdateOpts{
			{Op: clusters.ReplaceOp, Path: "/health_status", Value: status},
			{Op: clusters.ReplaceOp, Path: "/health_status_reason", Value: string(text)},
		}).Err
	}
	if err != nil {
		return fmt.Errorf("updating the Magnum cluster's health: %w", err)
	}
	return nil
}

// readCluster returns no cluster and no error if none is named.
func (p *Provider) readCluster(ctx context.Context) (*services, *clusters.Cluster, error) {
	cloud, err := p.connect(ctx)
	if err != nil || cloud.magnum == nil {
		return nil, nil, err
	}
	cluster, err := p.getCluster(ctx, cloud.magnum)
	return cloud, cluster, err
}

func (p *Provider) getCluster(ctx context.Context, magnum *gophercloud.ServiceClient) (*clusters.Cluster, error) {
	cluster, err := clusters.Get(ctx, magnum, url.PathEscape(p.cluster)).Extract()
	if err != nil {
		return nil, fmt.Errorf("reading the Magnum cluster: %w", err)
	}
	return cluster, nil
}
