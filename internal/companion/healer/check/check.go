// Package check runs the configured checks on nodes.
package check

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

// IsControlPlane knows the current role label and the old one.
func IsControlPlane(node *corev1.Node) bool {
	_, current := node.Labels["node-role.kubernetes.io/control-plane"]
	_, old := node.Labels["node-role.kubernetes.io/master"]
	return current || old
}

// suite is the checks of one role: one for each condition type and each path.
type suite struct {
	conditions []condition
	endpoints  []*endpoint
}

// Checker reads conditions off the Node, and remembers the latest probe of each endpoint.
type Checker struct {
	controlPlane, workers suite
	delayAfterAdd         time.Duration
	threshold             int
	probed                atomic.Pointer[map[target]history] // Replaced, never changed.
}

// New takes the default token and authority from the cluster's connection.
func New(c *config.Config, cluster *rest.Config) (*Checker, error) {
	checker := &Checker{delayAfterAdd: c.CheckDelayAfterAdd, threshold: c.FailureThreshold}
	var err error
	checker.controlPlane, err = newSuite(c.ControlPlane, cluster)
	if err != nil {
		return nil, fmt.Errorf("healthcheck.master: %w", err)
	}
	checker.workers, err = newSuite(c.Workers, cluster)
	if err != nil {
		return nil, fmt.Errorf("healthcheck.worker: %w", err)
	}
	return checker, nil
}

func newSuite(checks config.Checks, cluster *rest.Config) (s suite, err error) {
	// A name is the key of its check's clock on the Node.
	uses := map[string]int{}
	unique := func(name string) string {
		uses[name]++
		if uses[name] > 1 {
			return fmt.Sprintf("%s #%d", name, uses[name])
		}
		return name
	}
	for _, c := range checks.Conditions {
		for _, conditionType := range c.Types {
			name := unique("condition " + conditionType)
			s.conditions = append(s.conditions, condition{Condition: c, name: name, conditionType: conditionType})
		}
	}
	for _, e := range checks.Endpoints {
		access, err := newAccess(e, cluster)
		if err != nil {
			return s, fmt.Errorf("the check of port %d: %w", e.Port, err)
		}
		for _, path := range e.Paths {
			public, _, _ := strings.Cut(path, "?") // A query may hold a secret.
			name := unique(fmt.Sprintf("endpoint :%d%s", e.Port, public))
			s.endpoints = append(s.endpoints, &endpoint{Endpoint: e, access: access, name: name, path: path})
		}
	}
	return s, nil
}

func (c *Checker) suiteOf(node *corev1.Node, now time.Time) suite {
	switch {
	case c.delayAfterAdd > 0 && now.Sub(node.CreationTimestamp.Time) < c.delayAfterAdd && !isHealing(node):
		return suite{}
	case IsControlPlane(node):
		return c.controlPlane
	}
	return c.workers
}

func isHealing(node *corev1.Node) bool {
	return decide.ReadRecord(node.Annotations[decide.RecordKey]).Active()
}

// Results returns each node's results. All probes are from the same round or an earlier one.
func (c *Checker) Results(nodes []corev1.Node, now time.Time) [][]decide.Result {
	probed, results := c.latest(), make([][]decide.Result, len(nodes))
	for i := range nodes {
		node := &nodes[i]
		s := c.suiteOf(node, now)
		for _, condition := range s.conditions {
			results[i] = append(results[i], condition.result(node))
		}
		for _, endpoint := range s.endpoints {
			results[i] = append(results[i], probed[target{node.UID, endpoint}].result(endpoint, c.threshold))
		}
	}
	return results
}

type condition struct {
	config.Condition
	name, conditionType string
}

func (c condition) result(node *corev1.Node) decide.Result {
	result := decide.Result{Check: c.name, Status: decide.Passing, UnhealthyDuration: c.UnhealthyDuration}
	for _, reported := range node.Status.Conditions {
		if strings.EqualFold(string(reported.Type), c.conditionType) && c.fails(string(reported.Status)) {
			result.Status, result.Since = decide.Failing, reported.LastTransitionTime.Time
			result.Detail = "is " + string(reported.Status)
		}
	}
	return result
}

func (c condition) fails(status string) bool {
	if len(c.ErrorValues) > 0 {
		return slices.Contains(c.ErrorValues, status)
	}
	return !slices.Contains(c.OKValues, status)
}
