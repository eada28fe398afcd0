package healer

import (
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

func TestPhaseLabelTakesNoTextFromTheNode(t *testing.T) {
	for annotation, want := range map[string]string{
		"":                           "Untouched",
		`{"v":1,"phase":"Draining"}`: "Draining",
		`{"v":1,"phase":"made up"}`:  "Unknown",
	} {
		if got := phaseLabel(decide.ReadRecord(annotation)); got != want {
			t.Errorf("%s has the label %q, want %q", annotation, got, want)
		}
	}
}
