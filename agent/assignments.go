package agent

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// trimAssignment drops what the agent does not read.
func trimAssignment(a *v1alpha1.VIPAssignment) {
	a.ObjectMeta = metav1.ObjectMeta{Name: a.Name, UID: a.UID, ResourceVersion: a.ResourceVersion}
	a.Status = v1alpha1.VIPAssignmentStatus{Conditions: a.Status.Conditions}
}

func (l *loop) setAssignment(now time.Time, assignment *v1alpha1.VIPAssignment) {
	// A copy, since the Reflector may still read the original.
	trimmed := *assignment
	trimAssignment(&trimmed)
	l.obey(now, l.screen.Set(&trimmed))
}

func (l *loop) deleteAssignment(now time.Time, name string) { l.obey(now, l.screen.Delete(name)) }

// obey gives the decide.Agent what the screen lets through of the VIPAssignments with these names.
func (l *loop) obey(now time.Time, names []string) {
	for _, name := range names {
		assignment, ignored := l.screen.Obeyed(name)
		l.logIgnored(name, ignored)
		l.Checker.SetAssignment(name, assignment)
		if assignment == nil {
			if l.screen.Has(name) {
				l.agent.IgnoreAssignment(name)
			} else {
				l.agent.DeleteAssignment(now, name)
			}
			delete(l.addresses, name)
			l.linksOutdated = true
			continue
		}
		l.agent.SetAssignment(now, assignment)
		if !slices.Equal(l.addresses[name], assignment.Spec.Addresses) {
			l.addresses[name], l.linksOutdated = assignment.Spec.Addresses, true
		}
	}
}

func (l *loop) logIgnored(name string, ignored []string) {
	if len(ignored) == 0 {
		delete(l.ignored, name)
		return
	}
	if !slices.Equal(ignored, l.ignored[name]) {
		l.Log.Info("A VIPAssignment has a fault", "vipassignment", name, "fault", ignored[0], "faults", len(ignored))
		l.ignored[name] = ignored
	}
}
