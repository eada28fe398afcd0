package kubevip

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// AutoInterface is no interface's name. It has kube-vip look for one.
const AutoInterface = "auto"

// WhyOnlyKubeVipAnnounces says why nothing else may answer for a Service's addresses, or returns "".
func WhyOnlyKubeVipAnnounces(service *corev1.Service) string {
	for _, text := range append(strings.Split(service.Annotations[AddressesKey], ","), service.Spec.LoadBalancerIP) {
		text = strings.TrimSpace(text)
		if ip, err := netip.ParseAddr(text); text != "" && (err != nil || ip.IsUnspecified()) {
			return "the Service gets its address by DHCP or DNS"
		}
	}
	switch annotations := service.Annotations; {
	case isTrue(annotations[AnnotationPrefix+"ddns"]):
		return "the Service uses dynamic DNS"
	case annotations[AnnotationPrefix+"serviceVLAN"] != "":
		return "the Service has a VLAN of its own"
	case annotations[InterfaceKey] == AutoInterface:
		return "kube-vip chooses the Service's interface"
	case annotations[EgressKey] == "true":
		return "the Service uses kube-vip's egress"
	}
	return ""
}

// WhyOnlyItAnnounces says why nothing else may answer in this kube-vip's place, or returns "".
func (i Instance) WhyOnlyItAnnounces() string {
	switch {
	case !i.ServesServices:
		return "no kube-vip pod shows its settings"
	case i.Opaque:
		return "kube-vip has settings in a file, a ConfigMap or a Secret"
	case !i.ARPOnly:
		return "kube-vip is not in ARP mode"
	case i.Interface == AutoInterface:
		return "kube-vip chooses the interface"
	case i.filtersPorts:
		return "kube-vip has enable_service_security"
	case i.NeverCompetesAgain():
		return "kube-vip " + i.Version + " could not follow the VIP back"
	}
	return ""
}
