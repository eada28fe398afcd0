package syncs

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/twmb/franz-go/pkg/kgo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

var benchPods = flag.Int("pods", 10000, "pods in the benchmark's cluster")

// BenchmarkSyncs times the first sync of many pods, a restart among them, and then moves of a VIP.
func BenchmarkSyncs(b *testing.B) {
	s := NewSite(b)
	consul, kafka := s.StartConsul(), s.StartKafka()
	s.StartPods("web", *benchPods, func(i int, pod *corev1.Pod) {
		app := fmt.Sprint("web-", i/10)
		pod.Labels = map[string]string{"app": app, "pod-template-hash": "5d8f7c9b64"}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{
			{Name: "SERVICE_8080_NAME", Value: app},
			{Name: "SERVICE_8080_TAGS", Value: "protocol:REST,version:v1,url:/api/" + app},
		}
	})
	b.Log("The cluster is ready")

	start := time.Now()
	s.Must(s.Client.List(s.Context(), &corev1.PodList{}, client.InNamespace(s.Namespace)))
	b.ReportMetric(time.Since(start).Seconds(), "bare-list-s")
	consulSync, kafkaSync := consul.SyncWith([]string{"CONSUL_HTTP_ADDR=" + consul.Address}), kafka.Sync()
	timeStarts(b, "consul", consulSync, "consul_writes_total", 1)
	timeStarts(b, "kafka", kafkaSync, "kafka_records_total", 2)
	node, _, err := consul.Client.Catalog().Node(ConsulNode, nil)
	s.Must(err)
	s.Must(bedtest.Differs(*benchPods, len(node.Services)), bedtest.Differs(*benchPods, len(kafka.Records(PodTopic))))

	timeMoves(b, s, consul, kafka)
	b.ReportMetric(0, "ns/op")
}

// timeStarts counts from the start of the process until the target has acknowledged everything.
func timeStarts(b *testing.B, name string, sync *Sync, writes string, links float64) {
	s, start := sync.site, time.Now()
	sync.Run()
	s.Must(bed.Until(s.Context(), 10*time.Minute, s.MetricIs(sync.Product, float64(*benchPods), writes)))
	b.ReportMetric(time.Since(start).Seconds(), name+"-first-sync-s")
	peak := peakMiB(sync)

	start = time.Now()
	sync.Run()
	if name == "consul" {
		s.MetricBecomes(sync.Product, float64(*benchPods), "consul_entries")
	}
	s.MetricBecomes(sync.Product, links, "sync_connected")
	s.MetricBecomes(sync.Product, 0, "sync_backlog")
	b.ReportMetric(time.Since(start).Seconds(), name+"-restart-s")
	var restartWrites float64
	if s.LacksMetric(sync.Product, writes)() != nil {
		restartWrites = s.Metric(sync.Product, writes)
	}
	b.ReportMetric(restartWrites, name+"-restart-writes")
	b.ReportMetric(max(peak, peakMiB(sync)), name+"-peak-MiB")
}

func peakMiB(sync *Sync) float64 {
	usage, err := sync.Usage()
	sync.site.Must(err)
	return usage.PeakMiB
}

// timeMoves times moves by kube-vip's Lease, and then takeovers by agents, which show in the VIPAssignment.
func timeMoves(b *testing.B, s *Site, consul *Consul, kafka *Kafka) {
	nodes := []string{s.Node(bed.NodeSpec{Name: "first"}).Name, s.Node(bed.NodeSpec{Name: "second"}).Name}
	s.Create(bed.ServiceSpec{
		Namespace: s.Namespace, Name: "vip", VIP: "192.0.2.80", Priority: nodes[0],
		Annotations: map[string]string{"SERVICE_80_NAME": "vip"},
	}.Object())
	consumer := kafka.NewClient(kgo.ConsumeTopics(VIPTopic))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	query := new(api.QueryOptions).WithContext(ctx)
	readers := map[string]func(holder string) (bool, error){
		"consul": func(holder string) (bool, error) {
			found, meta, err := consul.Client.Health().Service("vip", "", false, query)
			if err != nil {
				return false, err
			}
			query.WaitIndex = meta.LastIndex
			return len(found) == 1 && found[0].Service.Meta["vip-holder"] == holder, nil
		},
		"kafka": func(holder string) (bool, error) {
			fetches := consumer.PollFetches(ctx)
			return slices.ContainsFunc(fetches.Records(), func(m *kgo.Record) bool {
				var r Record
				return json.Unmarshal(m.Value, &r) == nil && r.Holder == holder
			}), fetches.Err()
		},
	}

	timeWrites(b, s, "", nodes, readers, s.Election("vip").Hold)

	s.heartbeat()
	s.SetIngress("vip", corev1.LoadBalancerIngress{IP: "192.0.2.80"})
	assignment := &v1alpha1.VIPAssignment{ObjectMeta: metav1.ObjectMeta{Name: "192.0.2.80"}}
	assignment.Spec = v1alpha1.VIPAssignmentSpec{
		Addresses: []string{assignment.Name}, Services: []v1alpha1.ServiceReference{}, Holder: nodes[0],
		AnnouncedBy: v1alpha1.Agent,
	}
	s.Create(assignment)
	timeWrites(b, s, "takeover-", []string{nodes[1], nodes[0]}, readers, func(holder string) {
		assignment.Spec.Holder, assignment.Spec.FormerHolder = holder, assignment.Spec.Holder
		s.Must(s.Client.Update(ctx, assignment))
	})
}

// timeWrites counts from before the write of a new holder until each waiting reader has the news.
func timeWrites(b *testing.B, s *Site, prefix string, nodes []string, readers map[string]func(string) (bool, error),
	write func(holder string),
) {
	const moves = 200
	times := map[string][]time.Duration{}
	for move := range moves + 1 {
		holder, start := nodes[move%2], time.Now()
		results := make(chan timing)
		for name, shows := range readers {
			go func() {
				shown, err := false, error(nil)
				for !shown && err == nil {
					shown, err = shows(holder)
				}
				results <- timing{name, time.Since(start), err}
			}()
		}
		write(holder)
		written := time.Since(start)
		for _, r := range []timing{{"bare-write", written, nil}, <-results, <-results} {
			// The first is no move, and has the readers connect.
			s.Must(r.err)
			if move > 0 {
				times[r.name] = append(times[r.name], r.took)
			}
		}
	}
	for name, took := range times {
		slices.Sort(took)
		b.ReportMetric(took[moves/2].Seconds()*1000, prefix+name+"-median-ms")
		b.ReportMetric(took[moves-1].Seconds()*1000, prefix+name+"-worst-ms")
	}
}

type timing struct {
	name string
	took time.Duration
	err  error
}
