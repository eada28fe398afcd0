package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2/openstack/containerinfra/v1/clusters"
)

const enabledLabel = "auto_healing_enabled"

// Enabled follows the Magnum cluster. Without one, it asks only that the login works.
func (p *Provider) Enabled(ctx context.Context) error {
	_, cluster, err := p.readCluster(ctx)
	if cluster == nil {
		return err
	}
	return allowsHealing(cluster)
}

func allowsHealing(cluster *clusters.Cluster) error {
	if !strings.HasSuffix(cluster.Status, "_COMPLETE") {
		return fmt.Errorf("the Magnum cluster's status is %s", cluster.Status)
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

// Report patches the cluster's health status, if it has changed and healing is enabled.
func (p *Provider) Report(ctx context.Context, faults func(context.Context) map[string]string) error {
	cloud, cluster, err := p.readCluster(ctx)
	if cluster == nil || allowsHealing(cluster) != nil {
		return err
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
	cluster, err := clusters.Get(ctx, cloud.magnum, url.PathEscape(p.cluster)).Extract()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the Magnum cluster: %w", err)
	}
	return cloud, cluster, nil
}
