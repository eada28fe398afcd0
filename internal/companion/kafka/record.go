// Package kafka publishes pods and VIPs to Kafka topics, which are also its only memory.
package kafka

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

const (
	// formatVersion is that of both kinds of record. Every later release must read them.
	formatVersion = 1
	// producer is what the XOS synchronizer called itself.
	producer = "k8s-sync"

	sourceHeader = "ce_source"
	sourcePrefix = "/kube-vip-balancer/"
	typePrefix   = "io.kube-vip-balancer."
)

// Status is what a record announces.
type Status string

// A pod is created, updated and deleted. A VIP is held, unheld and deleted.
const (
	Created Status = "created"
	Updated Status = "updated"
	Deleted Status = "deleted"
	Held    Status = "held"
	Unheld  Status = "unheld"
)

// Head is the part that all records share.
type Head struct {
	Version   int       `json:"version"`
	Status    Status    `json:"status"`
	Producer  string    `json:"producer"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Sequence counts the records of one UID from 1.
	Sequence int `json:"sequence"`
}

func firstHead(status Status, key observe.Key, uid types.UID) Head {
	return Head{Version: formatVersion, Status: status, Producer: producer,
		Namespace: key.Namespace, Name: key.Name, UID: uid, Sequence: 1}
}

func (h Head) next(status Status) Head {
	h.Version, h.Status, h.Sequence = formatVersion, status, h.Sequence+1
	return h
}

func (h Head) head() Head { return h }

// record is a PodRecord or a vipRecord.
type record interface{ head() Head }

func encode(r record) []byte {
	value, _ := json.Marshal(r) // records hold nothing that can fail to encode
	return value
}

// decode returns nil if there is no record, or none that can be read.
func decode[R any](value []byte) *R {
	r := new(R)
	if json.Unmarshal(value, r) != nil {
		return nil
	}
	return r
}

// message wraps a record as a CloudEvent in binary mode.
func message(source, kind string, r record) *kgo.Record {
	head, value := r.head(), encode(r)
	key := observe.Key{Namespace: head.Namespace, Name: head.Name}.String()
	// A pod is created once and deleted once, so a repeat has the same id even if the pod has changed in between.
	id := string(head.UID) + "-" + string(head.Status)
	if kind != podKind || head.Status == Updated {
		digest := sha256.Sum256(value)
		id += "-" + hex.EncodeToString(digest[:8])
	}
	return &kgo.Record{Key: []byte(key), Value: value, Headers: []kgo.RecordHeader{
		{Key: "content-type", Value: []byte("application/json")},
		{Key: "ce_specversion", Value: []byte("1.0")},
		{Key: "ce_id", Value: []byte(id)},
		{Key: sourceHeader, Value: []byte(source)},
		{Key: "ce_type", Value: []byte(typePrefix + kind + "." + string(head.Status))},
		{Key: "ce_subject", Value: []byte(key)},
	}}
}

// sourceOf returns a message's ce_source, or "" if it has none.
func sourceOf(m *kgo.Record) string {
	for _, header := range m.Headers {
		if header.Key == sourceHeader {
			return string(header.Value)
		}
	}
	return ""
}

// readOwn returns the key and the head of a message from source. Any other message is not ours to answer for.
func readOwn(source string, m *kgo.Record) (observe.Key, *Head) {
	if sourceOf(m) != source {
		return observe.Key{}, nil
	}
	namespace, name, _ := strings.Cut(string(m.Key), "/")
	return observe.Key{Namespace: namespace, Name: name}, decode[Head](m.Value)
}
