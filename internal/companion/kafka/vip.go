package kafka

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

const vipKind = "vip"

// vipRecord says where a Service's VIP is, and how it came there.
type vipRecord struct {
	Head
	Addresses      []string  `json:"addresses"`
	Holder         string    `json:"holder"`
	Since          time.Time `json:"since,omitzero"`
	PreviousHolder string    `json:"previousHolder"`
	Move           string    `json:"move,omitempty"`
	Reason         string    `json:"reason,omitempty"`
}

// vipChanges returns the records that lead from the last one sent to the Service as it is. Either may be nil.
func vipChanges(last *vipRecord, service *corev1.Service, now observe.Holding) []record {
	var records []record
	hasVIP := service != nil && len(now.Addresses) > 0
	if last != nil && (!hasVIP || service.UID != last.UID) {
		// Since keeps the id apart from that of an earlier time when the Service lost its VIP.
		gone := vipRecord{Head: last.next(Deleted), Addresses: last.Addresses, Since: last.Since,
			PreviousHolder: last.latestHolder()}
		records, last = append(records, gone), nil
	}
	// An unmanaged VIP that kube-vip has never been seen to hold may be another load balancer's.
	if !hasVIP || now.Unsure || last == nil && !now.Managed && now.Holder == "" {
		return records
	}

	next := vipRecord{Addresses: now.Addresses, Holder: now.Holder, Since: now.Since.UTC(),
		Move: string(now.Kind), Reason: string(now.Reason)}
	status := Held
	if now.Holder == "" {
		status = Unheld
	}
	switch {
	case last == nil:
		next.Head, next.PreviousHolder = firstHead(status, client.ObjectKeyFromObject(service), service.UID), now.From
	case last.Holder != now.Holder:
		next.Head, next.PreviousHolder = last.next(status), last.latestHolder()
		if last.Status == Unheld && next.PreviousHolder != "" {
			// An election has no reason of its own, but the loss of the last holder had one.
			next.Reason = cmp.Or(next.Reason, last.Reason)
		}
	case !slices.Equal(last.Addresses, now.Addresses):
		next = *last
		next.Head, next.Addresses = last.next(status), now.Addresses
	default:
		return nil
	}
	return append(records, next)
}

func (r *vipRecord) latestHolder() string { return cmp.Or(r.Holder, r.PreviousHolder) }
