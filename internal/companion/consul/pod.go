package consul

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/podutils"
	"k8s.io/utils/ptr"
)

// podGroups returns the groups of a pod's containers that are for a port which the container declares.
func podGroups(pod *corev1.Pod, p problems) []group {
	var groups []group
	for _, container := range servingContainers(pod) {
		var settings []setting
		for _, variable := range container.Env {
			if variable.ValueFrom != nil {
				p.malformed("%s must have a literal value, not valueFrom", variable.Name)
			} else {
				settings = append(settings, setting{variable.Name, variable.Value})
			}
		}
		for _, g := range parseGroups(settings, podAttributes, p) {
			switch {
			case !slices.ContainsFunc(container.Ports, g.isFor):
				p.malformed("%s: container %s declares no containerPort %d", g.key(attributeName), container.Name, g.port)
			case slices.ContainsFunc(groups, func(other group) bool { return other.label() == g.label() }):
				p.malformed("%s of container %s repeats an earlier container's: give it an id",
					g.key(attributeName), container.Name)
			case len(groups) == mostGroups:
				p.malformed("nothing is registered, because there are more than %d ports and ids", mostGroups)
				return nil
			default:
				groups = append(groups, g)
			}
		}
	}
	return groups
}

// servingContainers returns the containers and sidecars that have keys of ours, with no other variables.
func servingContainers(pod *corev1.Pod) []corev1.Container {
	var serving []corev1.Container
	for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if i >= len(pod.Spec.Containers) && ptr.Deref(container.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways {
			continue
		}
		var ours []corev1.EnvVar
		for _, variable := range container.Env {
			if isVariableKey(variable.Name) {
				ours = append(ours, variable)
			}
		}
		if len(ours) > 0 {
			serving = append(serving, corev1.Container{Name: container.Name, Ports: container.Ports, Env: ours})
		}
	}
	return serving
}

// podEntries returns what a pod should have in the catalog. result is asked about each check that should be running.
func podEntries(pod *corev1.Pod, registered entries, result func(check) health, p problems) entries {
	groups := podGroups(pod, p)
	var addresses []string
	// A finished pod's address may be another's by now.
	if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		for _, address := range pod.Status.PodIPs {
			addresses = append(addresses, address.IP)
		}
	}
	wanted := entries{}
	for _, g := range groups {
		name, c := g.name("", p), readCheck(g, p)
		t, planes := readTables(g, p)
		if name == "" || len(addresses) == 0 {
			continue
		}
		// Not an address from Multus's annotation, which the pod's author can write.
		own, _ := netip.ParseAddr(addresses[0])
		c.pod, c.address = pod.UID, netip.AddrPortFrom(own, uint16(g.port))
		t["checks"] = c.table(g)

		h := readiness(pod)
		if h == podReady && c.runs() {
			h = result(c)
		}
		add := func(plane string, places []place) {
			for _, at := range places {
				e := newEntry(podKind, pod, g, at.name)
				e.name, e.address, e.tags, e.meta[nodeKey] = name, at.address, t.tags(plane), pod.Spec.NodeName
				// Until the check has run, what is registered stands: a restart of the sync says nothing about the pod.
				if was := registered[e.key()]; was.address == e.address && was.status != "" {
					e.health = was.health
				}
				e.health = cmp.Or(h, e.health, critical("The check has not run yet."))
				wanted.add(e, p)
			}
		}
		add("", placesOf("", addresses...))
		extra := extraPlaces(pod, planes, p)
		for _, plane := range slices.Sorted(maps.Keys(extra)) {
			add(plane, extra[plane])
		}
	}
	return wanted
}

var podReady = passing("The pod is ready.")

func readiness(pod *corev1.Pod) health {
	switch {
	case pod.DeletionTimestamp != nil:
		return critical("The pod is terminating.")
	case !podutils.IsPodReady(pod):
		return critical("The pod is not ready.")
	}
	return podReady
}
