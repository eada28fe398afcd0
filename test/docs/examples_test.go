package docs

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const webVIP, dnsVIP = "192.0.2.10", "192.0.2.53"

// needsANetwork leaves out a command that needs a real network.
func needsANetwork(string) {}

var guides = map[string]func(*reader) steps{
	"walk-through.md": func(r *reader) steps {
		return steps{
			"make install":                   func(string) {}, // the reader has the plugin
			"kubectl vip doctor":             r.prints(`Findings: 0\.`),
			"kubectl -n shop rollout status": func(string) { r.addPod("shop") },
			"while sleep":                    needsANetwork,
			"kubectl -n shop annotate":       r.places(webVIP, "node-3"),
			"kubectl vip explain":            r.prints(`Standby: +node-2\nAnnouncer: Agent`),
			"kubectl vip uncordon":           r.uncordonsAfterDrain,
			"kubectl vip status -n shop --watch": func(command string) {
				r.sees(strings.TrimSuffix(command, " --watch"), `node-3 .*Placed`)
			},
			"kubectl vip history": r.prints(`(?s)node-3 +node-2.*node-2 +node-3`),
			// No controller is there to empty it.
			"kubectl delete namespace": func(command string) { r.run(command + " --wait=false") },
		}
	},
	"prefer-a-node.md": func(r *reader) steps {
		r.addPod("shop")
		r.addServices("shop", "", map[string]string{"web": webVIP})
		return steps{
			"kubectl -n shop annotate service web --overwrite": r.places(webVIP, "node-3"),
			"kubectl vip move": r.places(webVIP, "node-1"),
			"kubectl -n shop annotate service web kubeVipBalancePriority-": func(command string) {
				r.run(command)
				r.sees("kubectl vip status -n shop", "Unmanaged")
			},
		}
	},
	"spread-a-cluster.md": func(r *reader) steps {
		addresses := map[string]string{}
		for i := 1; i <= 6; i++ {
			addresses[fmt.Sprint("web-", i)] = fmt.Sprint("192.0.2.", i)
		}
		r.addPod("shop")
		r.addServices("shop", "", addresses)
		return steps{
			"apiVersion":         func(manifest string) { r.save("spread.yaml", manifest) },
			"kubectl vip status": r.prints(`(?s)node-1 +2 .*node-2 +2 .*node-3 +2 `),
		}
	},
	"dns-on-one-ip.md": func(r *reader) steps {
		r.addPod("dns")
		return steps{
			"apiVersion": func(manifest string) {
				r.save("dns.yaml", manifest)
				r.places(dnsVIP, "node-1")("kubectl apply -f dns.yaml")
				r.run("kubectl delete -f dns.yaml")
				r.addServices("dns", "node-3", map[string]string{"dns-udp": dnsVIP, "dns-tcp": dnsVIP})
				r.awaitHolder(dnsVIP, "node-3")
			},
			"kubectl -n dns annotate": r.places(dnsVIP, "node-1"),
			"kubectl vip status":      r.prints(`dns-tcp .*node-1 .*Placed.*\n.*dns-udp .*node-1 .*Placed`),
			"dig":                     needsANetwork,
		}
	},
	"patch-night.md": func(r *reader) steps {
		r.addPod("shop")
		r.addServices("shop", "node-1, node-2", map[string]string{"web": webVIP})
		r.awaitHolder(webVIP, "node-1")
		return steps{
			"kubectl vip doctor":   r.prints(`Findings: 0\.`),
			"kubectl wait":         r.places(webVIP, "node-2"),
			"kubectl vip uncordon": r.places(webVIP, "node-1"),
			"kubectl vip history":  r.prints(`(?s)node-1 +node-2.*node-2 +node-1`),
		}
	},
	"gitops.md": func(r *reader) steps {
		r.addPod("shop")
		r.save("apps/shop/kustomization.yaml", "resources: [web.yaml]")
		r.save("apps/shop/web.yaml", `{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]},
  metadata: {name: web, annotations: {kube-vip.io/loadbalancerIPs: `+webVIP+`, kubeVipBalancePriority: node-2}}}`)
		return steps{"kubectl kustomize apps/shop | kubectl vip plan": r.prints(`web .*node-2`)}
	},
}

func (r *reader) uncordonsAfterDrain(command string) {
	r.sees("kubectl vip status -n shop", `node-2 .*Fallback`)
	r.places(webVIP, "node-3")(command)
}

var apps = map[string]string{"shop": "web", "dns": "dns"}

// addPod starts the namespace's app on the node that no page drains, since no kubelet is there to end a pod.
func (r *reader) addPod(namespace string) {
	r.run("kubectl get namespace " + namespace + " || kubectl create namespace " + namespace)
	r.Must(r.AddPod(r.Context(), bed.PodSpec{Namespace: namespace, Name: "app", Node: "node-2", App: apps[namespace]}))
}

// addServices takes their addresses by name, and waits until kube-vip serves them.
func (r *reader) addServices(namespace, priority string, addresses map[string]string) {
	for name, address := range addresses {
		_, err := r.AddService(r.Context(), bed.ServiceSpec{
			Namespace: namespace, Name: name, VIP: address, Priority: priority, App: apps[namespace],
			Policy: corev1.ServiceExternalTrafficPolicyCluster,
		})
		r.Must(err)
		r.sees("kubectl get service --output=jsonpath={.status} -n "+namespace+" "+name, address)
	}
}

func TestTheWalkThroughAndTheTaskPagesWorkAsWritten(t *testing.T) {
	for _, path := range glob(t, "docs/walk-through.md", "docs/tasks/*.md") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			guide, exists := guides[filepath.Base(path)]
			if !exists {
				t.Fatal("the page needs an entry in guides")
			}
			t.Parallel()
			r := newReader(t)
			r.follow(readPage(t, path), guide(r))
		})
	}
}
