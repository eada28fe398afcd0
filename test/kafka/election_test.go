package kafka

import (
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

// replica is a sync with a password file of its own, by which it alone can be shut out.
type replica struct {
	*syncs.Sync
	passwordFile string
}

// newPair does not run in parallel with other tests, because all elected syncs have the same Lease.
func newPair(t *testing.T) (s *site, leader, standby replica) {
	const user, password = "sync", "correct horse"
	s = &site{Site: syncs.NewSite(t)}
	s.kafka = s.StartKafka(kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", user, password))
	s.kafka.ClientOptions = []kgo.Opt{kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism())}
	start := func() replica {
		file := s.File(password)
		sync := s.kafka.Sync("--leader-elect",
			"--sasl-mechanism=SCRAM-SHA-256", "--sasl-username="+user, "--sasl-password-file="+file).Run()
		// A kill would leave the Lease to run out before the next test could have it.
		s.Cleanup(func() { s.Must(sync.Stop()) })
		return replica{sync, file}
	}
	s.Create(s.Pod("web", nil))
	leader = start()
	s.settle(leader.Sync)
	return s, leader, start()
}

func TestALeaderThatIsShutOutHandsOverToAStandbyThatIsNot(t *testing.T) {
	s, leader, standby := newPair(t)
	password, err := os.ReadFile(leader.passwordFile)
	s.Must(err, os.WriteFile(leader.passwordFile, []byte("out of date"), 0o600))
	s.kafka.Close()
	s.MetricBecomes(leader.Product, 0, "sync_connected")
	s.RemovePod("web")
	s.Create(s.Pod("new", nil))
	s.kafka.Run()
	s.podHistory("web", "created", "deleted")
	s.podHistory("new", "created")

	// Elected again, the former leader sends nothing that the other has sent.
	s.Must(os.WriteFile(leader.passwordFile, password, 0o600), standby.Stop())
	s.settle(leader.Sync)
	s.podHistory("web", "created", "deleted")
	s.podHistory("new", "created")
}

func TestATopicThatNoReplicaCanReadDoesNotHoldUpTheOther(t *testing.T) {
	s, leader, standby := newPair(t)
	outage := s.kafka.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: syncs.VIPTopic, Err: kerr.TopicAuthorizationFailed, Count: -1,
	})
	standby.AwaitLog("Cannot take over")
	s.addVIP("meanwhile", "192.0.2.80", "nowhere")
	s.RemovePod("web")
	s.podHistory("web", "created", "deleted")
	s.Must(
		bedtest.Equal("the standby's records", s.Metric(standby.Product, "kafka_records_total"), 0),
		leader.Probe(s.Context(), "/readyz"), standby.Probe(s.Context(), "/readyz"),
	)

	outage.Remove()
	s.vipHistory("meanwhile", "unheld > -/NoLease")
}

// startElected starts a leader and a standby that have the same flags.
func (s *site) startElected(flags ...string) (leader, standby *syncs.Sync) {
	start := func() *syncs.Sync {
		sync := s.kafka.Sync(append(flags, "--leader-elect")...).Run()
		s.Cleanup(func() { s.Must(sync.Stop()) })
		return sync
	}
	leader = start()
	leader.AwaitLog("Out of step")
	return leader, start()
}

func TestAStandbyDoesNotOfferToTakeOverAnotherClustersTopic(t *testing.T) {
	s := &site{Site: syncs.NewSite(t)}
	s.kafka = s.StartKafka()
	s.settle(s.kafka.Sync("--cluster-name=east").Run())
	_, standby := s.startElected("--cluster-name=west")
	standby.AwaitLog("Cannot take over")
	standby.AwaitLog("give each cluster topics of its own")
	s.Must(bedtest.Equal("the standby's attempts as leader", s.Metric(standby.Product, "sync_failures_total"), 0))
}

func TestAStandbyDoesNotOfferToTakeOverATopicThatItMayNotCreate(t *testing.T) {
	s := &site{Site: syncs.NewSite(t)}
	s.kafka = s.StartKafka()
	s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	_, standby := s.startElected()
	standby.AwaitLog("Cannot take over")
	s.Must(bedtest.Equal("the standby's attempts as leader", s.Metric(standby.Product, "sync_failures_total"), 0))
}
