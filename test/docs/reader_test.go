package docs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// shellCommand matches a line with its continuations, or with its here-document.
var shellCommand = regexp.MustCompile(`(?m)^(\w.*<<EOF\n(?s:.*?)\nEOF|\w(?:.*\\\n)*.*)$`)

var stockStaticPod = bed.KubeVIPSpec{GlobalElection: true, EditPod: func(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, "static")
}}

// A reader has a shell with kubectl and the plugin, and three nodes with a stock kube-vip and the product.
type reader struct {
	bedtest.T
	*bed.Bed
	segment standin.Segment
	home    string
}

func newReader(t *testing.T) *reader {
	bedtest.Program(t, "kubectl")
	r := &reader{T: bedtest.T{TB: t}, Bed: bedtest.Start(t, bed.Options{EndpointSlices: true}), home: t.TempDir()}
	r.Must(os.Symlink(product(t), filepath.Join(r.home, "kubectl-vip")))
	for _, name := range []string{"node-1", "node-2", "node-3"} {
		node, err := r.AddNode(t.Context(), bed.NodeSpec{Name: name})
		r.Must(err)
		_, kubeVipErr := node.StartKubeVIP(t.Context(), &r.segment, stockStaticPod)
		_, agentErr := node.StartAgent(t.Context(), &r.segment, bed.AgentSpec{})
		r.Must(kubeVipErr, agentErr)
	}
	_, webhookErr := r.StartWebhook(t.Context())
	_, balancerErr := r.StartBalancer(t.Context())
	r.Must(webhookErr, balancerErr)
	// The bed brings its own certificate, as an install with tls.secretName does.
	r.run("kubectl annotate validatingwebhookconfigurations --all cert-manager.io/inject-ca-from-")
	return r
}

func (r *reader) try(command string) (string, error) {
	shell := exec.CommandContext(r.Context(), "bash", "-o", "pipefail", "-c", command)
	shell.Dir = r.home
	shell.Env = append(os.Environ(), "KUBECONFIG="+r.Kubeconfig, "HOME="+r.home, "PATH="+r.home+":"+os.Getenv("PATH"))
	output, err := shell.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return string(output), err
}

func (r *reader) run(command string) {
	r.Helper()
	_, err := r.try(command)
	r.Must(err)
}

// sees repeats a command until it succeeds and prints the pattern.
func (r *reader) sees(command, pattern string) {
	r.Helper()
	r.Eventually(func() error {
		output, err := r.try(command)
		if err == nil && !regexp.MustCompile(pattern).MatchString(output) {
			err = fmt.Errorf("%s does not print %s:\n%s", command, pattern, output)
		}
		return err
	})
}

func (r *reader) save(name, text string) {
	path := filepath.Join(r.home, name)
	r.Must(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
}

// steps says what to do with each command or manifest that starts with a key. Any other command only has to succeed.
type steps map[string]func(text string)

// follow goes through a page's examples in order.
func (r *reader) follow(p page, steps steps) {
	used := map[string]bool{}
	for _, b := range p.blocks {
		texts := []string{b.text}
		if b.language == "sh" {
			texts = captures(shellCommand, b.text)
		}
		for _, text := range texts {
			do := r.run
			for start, step := range steps {
				if strings.HasPrefix(text, start) {
					do, used[start] = step, true
				}
			}
			do(text)
		}
	}
	for start := range steps {
		if !used[start] {
			r.Errorf("%s has no example that starts with %q", p.path, start)
		}
	}
}

func (r *reader) prints(pattern string) func(string) {
	return func(command string) { r.sees(command, pattern) }
}

// places runs a command, and waits until the node alone answers for the address.
func (r *reader) places(address, node string) func(string) {
	return func(command string) {
		r.run(command)
		r.awaitHolder(address, node)
	}
}

func (r *reader) awaitHolder(address, node string) {
	r.Helper()
	r.Eventually(func() error { return bedtest.Differs([]string{node}, r.segment.Holders(address)) })
}
