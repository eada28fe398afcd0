package consul

import (
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	networkStatusKey = "k8s.v1.cni.cncf.io/network-status"
	// mostExtraAddresses is for one port and id.
	mostExtraAddresses = 16
)

// extraPlaces returns a pod's addresses on Multus's networks, by network. A network in the pod's own namespace
// may be named without it.
func extraPlaces(pod *corev1.Pod, planes []string, p problems) map[string][]place {
	if len(planes) == 0 {
		return nil
	}
	var networks []struct {
		Name string
		IPs  []string
	}
	if text := pod.Annotations[networkStatusKey]; text != "" && json.Unmarshal([]byte(text), &networks) != nil {
		p.add(reasonNoAddress, "the annotation %s is not a JSON list of networks", networkStatusKey)
		return nil
	}
	byName := map[string][]string{}
	for _, network := range networks {
		for _, text := range network.IPs {
			if ip, err := netip.ParseAddr(text); err == nil && !ip.IsUnspecified() && ip.Zone() == "" {
				byName[network.Name] = append(byName[network.Name], ip.String())
			}
		}
	}
	places, count := map[string][]place{}, 0
	for _, plane := range slices.Compact(slices.Sorted(slices.Values(planes))) {
		addresses := slices.Concat(byName[plane], byName[pod.Namespace+"/"+plane])
		count += len(addresses)
		if count > mostExtraAddresses {
			p.add(reasonNoAddress, "%s: there are more than %d addresses on these networks", planeKey, mostExtraAddresses)
			return nil
		}
		if len(addresses) == 0 {
			p.add(reasonNoAddress, "%s: the annotation %s has no address on the network %q", planeKey, networkStatusKey, plane)
		}
		places[plane] = placesOf("net:"+plane+":", addresses...)
	}
	return places
}
