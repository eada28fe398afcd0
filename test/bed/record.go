package bed

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RecordAnnotation holds the balancer's record on each managed Lease.
const RecordAnnotation = "kube-vip-balancer.io/record"

// Record is spelt out here, not imported, so that a change to the stored format fails the tests.
type Record struct {
	DurationSeconds int
	Settled         struct{ Node string }
	Move            struct {
		Kind, Reason, From, To string
		// Stamp is the time of the balancer's latest write of the holder.
		Started, Stamp, SwitchAt time.Time
	}
	PassedOver map[string]struct {
		Reason string
		Until  time.Time
	} `json:"bench"`
	Failback struct {
		Node string
		At   time.Time
	}
}

// RecordOf fails if the Lease has no record.
func RecordOf(lease *coordinationv1.Lease) (Record, error) {
	var record Record
	if err := json.Unmarshal([]byte(lease.Annotations[RecordAnnotation]), &record); err != nil {
		return record, fmt.Errorf("read the record of Lease %s: %w", lease.Name, err)
	}
	return record, nil
}

// Record returns the record on the Lease that kube-vip gives a Service by default.
func (b *Bed) Record(ctx context.Context, namespace, service string) (Record, error) {
	lease, err := b.Clientset.CoordinationV1().Leases(namespace).Get(ctx, "kubevip-"+service, metav1.GetOptions{})
	if err != nil {
		return Record{}, fmt.Errorf("read the Lease of %s: %w", service, err)
	}
	return RecordOf(lease)
}
