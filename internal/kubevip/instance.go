package kubevip

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

// No one label finds kube-vip's pods, but every way of installing it names the container alike.
const containerName = "kube-vip"

// Instance is what one kube-vip pod reveals about itself.
type Instance struct {
	Pod  types.NamespacedName
	Node string
	// Incarnation changes whenever kube-vip restarts.
	Incarnation string
	Running     bool
	// Version is the image's tag, if that is a version.
	Version string
	release release
	// ServesServices is false only for a kube-vip that is known to leave Services alone.
	ServesServices bool
	// ElectionOff is true only if per-Service election is known to be off.
	ElectionOff bool
	// Identity is the name under which it holds Leases, or empty if that is the host name.
	Identity string
	// Stated has the timings that the pod sets; the others are zero.
	Stated Timings
	// arpRate is its vip_arpRate, or zero.
	arpRate time.Duration
	// Opaque is set if some settings come from a file, a ConfigMap or a Secret.
	Opaque bool
	// ARPOnly is set if it is known to be in ARP mode, and in no other.
	ARPOnly          bool
	filtersPorts     bool
	Class            string
	Interface        string
	ControlPlaneVIP  string
	ServicesLease    string
	ControlPlaneLock string
}

// IsPod reports whether a pod looks like kube-vip. A tenant's may: see AccountOf.
func IsPod(pod *corev1.Pod) bool {
	return (pod.Spec.HostNetwork || pod.Namespace == metav1.NamespaceSystem) && container(pod) != nil
}

// AccountOf returns the user name of a pod's ServiceAccount, or "" in kube-system. Any tenant can name a container,
// so a pod elsewhere counts as kube-vip only if its account may write the status of every Service.
func AccountOf(pod *corev1.Pod) string {
	if pod.Namespace == metav1.NamespaceSystem {
		return ""
	}
	return serviceaccount.MakeUsername(pod.Namespace, cmp.Or(pod.Spec.ServiceAccountName, "default"))
}

func container(pod *corev1.Pod) *corev1.Container {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == containerName })
	if i < 0 {
		return nil
	}
	return &pod.Spec.Containers[i]
}

// InstanceOf reads a pod for which IsPod holds.
func InstanceOf(pod *corev1.Pod) Instance {
	c := container(pod)
	s := readSettings(pod, c)
	services, controlPlane := s.get("svc_enable", "services"), isTrue(s.get("cp_enable", "controlplane"))
	instance := Instance{
		Pod:            types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name},
		Node:           pod.Spec.NodeName,
		ServesServices: isTrue(services) || services == "" && (s.opaque || !controlPlane),
		ElectionOff:    isTrue(services) && !s.opaque && !isTrue(s.get("svc_election", "servicesElection")),
		Identity:       s.get("vip_nodename", "nodeName"),
		Stated: Timings{
			Duration:      seconds(s.get("vip_leaseduration", "leaseDuration")),
			RenewDeadline: seconds(s.get("vip_renewdeadline", "leaseRenewDuration")),
			RetryPeriod:   seconds(s.get("vip_retryperiod", "leaseRetry")),
		},
		ARPOnly: isTrue(s.get("vip_arp", "arp")) && !isTrue(s.get("bgp_enable", "bgp")) &&
			!isTrue(s.get("vip_routingtable", "table")) && !isTrue(s.get("vip_wireguard", "wireguard")),
		filtersPorts:     isTrue(s.get("enable_service_security", "onlyAllowTrafficServicePorts")),
		Opaque:           s.opaque,
		Class:            s.get("lb_class_name", "lbClassName"),
		Interface:        cmp.Or(s.get("vip_servicesinterface", "serviceInterface"), s.get("vip_interface", "interface")),
		ServicesLease:    s.get("svc_leasename", "servicesLeaseName"),
		ControlPlaneLock: s.get("vip_leasename", "leaseName"),
	}
	vips := canonical([]string{cmp.Or(s.get("address", "address"), s.get("vip_address", "vip"))})
	if controlPlane && len(vips) > 0 {
		instance.ControlPlaneVIP = vips[0]
	}
	if milliseconds, err := strconv.ParseUint(s.env["vip_arpRate"], 10, 32); err == nil {
		instance.arpRate = time.Duration(milliseconds) * time.Millisecond
	}
	instance.Version, instance.release = imageVersion(c.Image)
	instance.Running, instance.Incarnation = runState(pod)
	return instance
}

func runState(pod *corev1.Pod) (running bool, incarnation string) {
	running = pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
	var restarts int32
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == containerName {
			restarts = status.RestartCount
			running = running && status.State.Waiting == nil && status.State.Terminated == nil
		}
	}
	return running, fmt.Sprintf("%s/%d", pod.UID, restarts)
}

// ARPTick is how long this kube-vip may take to announce an address that it has taken over.
func (i Instance) ARPTick() time.Duration {
	const least, byDefault, most = 500 * time.Millisecond, 3 * time.Second, time.Minute
	if i.arpRate < least {
		return byDefault
	}
	return min(i.arpRate, most)
}

func imageVersion(image string) (string, release) {
	name, _, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	v, err := version.ParseGeneric(tag)
	if err != nil {
		return "", release{}
	}
	return tag, release{v.Major(), v.Minor(), v.Patch()}
}

type settings struct {
	env, flags map[string]string
	opaque     bool
}

// get follows kube-vip, in which the environment overrides a flag.
func (s settings) get(env, flag string) string { return cmp.Or(s.env[env], s.flags[flag]) }

func readSettings(pod *corev1.Pod, c *corev1.Container) settings {
	s := settings{env: map[string]string{}, flags: map[string]string{}, opaque: len(c.EnvFrom) > 0}
	for _, variable := range c.Env {
		switch source := variable.ValueFrom; {
		case source == nil:
			s.env[variable.Name] = variable.Value
		case source.FieldRef == nil:
			s.opaque = true
		case source.FieldRef.FieldPath == "spec.nodeName":
			s.env[variable.Name] = pod.Spec.NodeName
		}
	}
	words := slices.Concat(c.Command, c.Args)
	for i, word := range words {
		flag, isFlag := strings.CutPrefix(word, "--")
		if !isFlag {
			continue
		}
		name, value, joined := strings.Cut(flag, "=")
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") && words[i+1] != "manager" {
				value = words[i+1]
			}
		}
		s.flags[name] = value
	}
	s.opaque = s.opaque || s.get("config_file", "config-file") != ""
	return s
}

func isTrue(text string) bool {
	value, err := strconv.ParseBool(text)
	return err == nil && value
}

func seconds(text string) time.Duration {
	count, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return time.Duration(count) * time.Second
}
