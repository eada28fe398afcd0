package decide

import (
	"net/netip"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

var segment = Segment{"eth0", true}

func ready(a *v1alpha1.VIPAssignment) *v1alpha1.VIPAssignment {
	a.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	return a
}

func TestAFormerHolderAsksItsSuccessorAsSoonAsItIsBack(t *testing.T) {
	r := run(Options{Node: "n1"})
	r.assign(assigned(1, "n1", "n2"))
	r.SetReach(r.now, segment, Isolated)
	r.assign(assigned(2, "n2", "n1"))
	r.wait(10*time.Second, ignore)

	// The gateway is pinged seldom, so other nodes are heard first.
	r.SetReach(r.now, segment, WithoutGateway)
	if asked := r.Next(r.now).Ask; len(asked) != 1 || asked[0].MAC != macOf("n2") {
		t.Errorf("it asks %v, want n2", asked)
	}
}

func TestAHolderThatIsBackAsksFirstUnlessItsEpochIsNew(t *testing.T) {
	for want, a := range map[State]*v1alpha1.VIPAssignment{
		Active: assigned(1, "n1", "n2"),
		Asking: ready(assigned(1, "n1", "n2")),
	} {
		r := run(Options{Node: "n1"})
		r.SetReach(r.now, segment, Isolated)
		r.assign(a)
		r.SetReach(r.now, segment, Connected)
		r.Next(r.now)
		if got := r.vips[address.String()].state; got != want {
			t.Errorf("with the conditions %v it is %s, want %s", a.Status.Conditions, got, want)
		}
	}
}

func TestAFormerHolderGoesOnAnsweringItsSideWhenTheBalancerGoes(t *testing.T) {
	r := run(Options{Node: "n1"})
	r.SetLinks(r.now, map[string]bool{"eth0": true}, map[netip.Addr]string{address: "eth0"})
	r.assign(assigned(1, "n1", "n2"))
	r.SetReach(r.now, segment, WithoutGateway)
	r.assign(assigned(2, "n2", "n1"))
	r.wait(10*time.Second, ignore)

	r.Next(r.now.Add(10 * time.Second))
	if got := r.vips[address.String()].state; got != Leaving {
		t.Errorf("it is %s, want %s", got, Leaving)
	}
}

func TestABackupThatIsBackListensAgainBeforeItCallsTheHolderUnheard(t *testing.T) {
	for _, reach := range []Reach{Isolated, Unproven, WithoutGateway} {
		r := run(Options{Node: "n2"})
		r.SetReach(r.now, segment, reach)
		r.assign(assigned(1, "n1", "n2"))
		r.wait(time.Minute, ignore)

		r.SetReach(r.now, segment, Connected)
		if r.wait(time.Second, ignore).Reports[address.String()].HolderUnheard {
			t.Errorf("a second after reach %d, the holder is reported as unheard", reach)
		}
		if !r.wait(10*time.Second, ignore).Reports[address.String()].HolderUnheard {
			t.Errorf("long after reach %d, the holder is not reported as unheard", reach)
		}
	}
}
