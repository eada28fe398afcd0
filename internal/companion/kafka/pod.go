package kafka

import (
	"bytes"
	"slices"

	"github.com/distribution/reference"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	podKind = "pod"
	// Well under a broker's default limit, so that no one pod can block the topic.
	largestRecord = 256 << 10
)

// PodRecord is the XOS synchronizer's record, and what else is known of the pod.
type PodRecord struct {
	Head
	Labels         map[string]string `json:"labels"`
	NetInterfaces  []NetInterface    `json:"netinterfaces,omitempty"`
	Node           string            `json:"node,omitempty"`
	ServiceAccount string            `json:"serviceAccount,omitempty"`
	Images         []Image           `json:"images"`
	Controller     *Controller       `json:"controller,omitempty"`
	// Truncated is set if the labels, the images and the controller made the record too large, and were left out.
	Truncated bool `json:"truncated,omitempty"`
}

// NetInterface has a pod's addresses.
type NetInterface struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
}

// Image is a container's image, whole and in parts.
type Image struct {
	Container string `json:"container"`
	Init      bool   `json:"init,omitempty"`
	Image     string `json:"image"`
	Name      string `json:"name"`
	Tag       string `json:"tag,omitempty"`
	Digest    string `json:"digest,omitempty"`
}

// Controller is the top of a pod's chain of controllers.
type Controller struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

// Describe returns the record that announces a pod.
func Describe(pod *corev1.Pod, controller *Controller) PodRecord {
	r := PodRecord{
		Head:   firstHead(Created, client.ObjectKeyFromObject(pod), pod.UID),
		Labels: pod.Labels, Node: pod.Spec.NodeName, ServiceAccount: pod.Spec.ServiceAccountName, Controller: controller,
	}
	if r.Labels == nil {
		r.Labels = map[string]string{}
	}
	if len(pod.Status.PodIPs) > 0 {
		primary := NetInterface{Name: "primary"}
		for _, address := range pod.Status.PodIPs {
			primary.Addresses = append(primary.Addresses, address.IP)
		}
		r.NetInterfaces = []NetInterface{primary}
	}
	for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		image := splitImage(container.Image)
		image.Container, image.Init = container.Name, i >= len(pod.Spec.Containers)
		r.Images = append(r.Images, image)
	}
	if len(encode(r)) > largestRecord {
		r.Labels, r.Images, r.Controller, r.Truncated = map[string]string{}, []Image{}, nil, true
	}
	return r
}

// splitImage leaves a text that is no reference, and so can never be pulled, in one piece.
func splitImage(text string) Image {
	if parts := reference.ReferenceRegexp.FindStringSubmatch(text); parts != nil {
		return Image{Image: text, Name: parts[1], Tag: parts[2], Digest: parts[3]}
	}
	return Image{Image: text, Name: text}
}

// podChanges returns the records that lead from the last one sent to the pod as it is. Either may be nil.
func podChanges(last, now *PodRecord) []record {
	var records []record
	if last != nil && (now == nil || now.UID != last.UID) {
		gone := *last
		gone.Head = last.next(Deleted)
		records, last = append(records, gone), nil
	}
	switch {
	case now == nil:
		return records
	case last == nil:
		return append(records, *now)
	}
	// Compared as it would be read back, which for text that is not UTF-8 is not as it was.
	update := *decode[PodRecord](encode(*now))
	update.Head = last.Head
	if bytes.Equal(encode(update), encode(*last)) {
		return nil
	}
	update.Head = last.next(Updated)
	return []record{update}
}
