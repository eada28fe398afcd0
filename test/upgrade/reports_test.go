package upgrade

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// The agents of the other tests are this build's, since they run inside the test. The sample is what the code of 0.2.0
// writes for a report in which every field is set.
func TestAReportOfAnOlderAgentIsReadWhole(t *testing.T) {
	check := bedtest.T{TB: t}
	sample, err := os.ReadFile("testdata/report-0.2.0.json")
	check.Must(err)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{"kube-vip-balancer.io/report": string(sample)},
	}}
	check.Must(hasEveryField(sample, []byte(record.ReadReport(lease).Encode())))
}

// hasEveryField compares two JSON texts. The later one may have more fields.
func hasEveryField(earlierText, laterText []byte) error {
	var earlier, later any
	if err := errors.Join(json.Unmarshal(earlierText, &earlier), json.Unmarshal(laterText, &later)); err != nil {
		return err
	}
	dropNewFields(earlier, later)
	return bedtest.Differs(earlier, later)
}

func dropNewFields(earlier, later any) {
	switch later := later.(type) {
	case map[string]any:
		earlierFields, _ := earlier.(map[string]any)
		for name, value := range later {
			if earlierValue, found := earlierFields[name]; found {
				dropNewFields(earlierValue, value)
			} else {
				delete(later, name)
			}
		}
	case []any:
		earlierItems, _ := earlier.([]any)
		for i := range min(len(earlierItems), len(later)) {
			dropNewFields(earlierItems[i], later[i])
		}
	}
}
