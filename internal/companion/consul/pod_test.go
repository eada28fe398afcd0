package consul

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// container declares port 80, and has variables given as "key=value".
func container(variables ...string) corev1.Container {
	c := corev1.Container{Name: "app", Ports: []corev1.ContainerPort{{ContainerPort: 80}}}
	for _, variable := range variables {
		key, value, _ := strings.Cut(variable, "=")
		c.Env = append(c.Env, corev1.EnvVar{Name: key, Value: value})
	}
	return c
}

func TestWhatAPodsVariablesRegister(t *testing.T) {
	const name, labels = "SERVICE_80_NAME=web", `"labels":{"visualRange":"1"}`
	var many []string
	for i := range mostGroups + 1 {
		many = append(many, fmt.Sprintf("SERVICE_80_NAME_%d=web", i))
	}
	only := func(variables ...string) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{container(variables...)}}
	}
	indirect, sidecar := only(name), container("SERVICE_80_NAME_side=side")
	indirect.Containers[0].Env[0] = corev1.EnvVar{Name: "SERVICE_80_NAME", ValueFrom: &corev1.EnvVarSource{}}
	sidecar.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
	plain := []string{"80 web " + labels}

	for title, test := range map[string]struct {
		spec    corev1.PodSpec
		want    []string
		problem string
	}{
		"as people type it": {
			spec: only("service_080_Name= web\r\n", "SERVICE_80_TAGS= a : b ,, "),
			want: []string{`80 web "base":{"a":"b"} ` + labels},
		},
		"programs' own": {
			spec: only("SERVICE_NAME=a", "SERVICE_ACCOUNT_NAME=b", "SERVICE_S3_BUCKET=c", "service_account_name=d"),
		},
		"NAMESPACE is no id": {
			spec: only("SERVICE_80_NAME_a_b=web", "SERVICE_80_NAMESPACE_a_b=eu"),
			want: []string{"80_a_b web-eu " + labels + ` "ns":{"namespace":"eu"}`},
		},
		"only a sidecar among init containers": {
			spec: corev1.PodSpec{InitContainers: []corev1.Container{container(name), sidecar}},
			want: []string{"80_side side " + labels},
		},
		"checks": {
			spec: only(name, "SERVICE_80_CHECK_TCP=true", "SERVICE_80_CHECK_TIMEOUT=2 S"),
			want: []string{"80 web " + labels + ` "checks":{"interval":"10s","tcp":"192.0.2.1:80","timeout":"2s"}`},
		},
		"a check turned off":  {spec: only(name, "SERVICE_80_CHECK_TCP=False"), want: plain},
		"a named port":        {spec: only("SERVICE_http_NAME=web"), problem: "must be a number"},
		"a port out of range": {spec: only("SERVICE_65536_NAME=web"), problem: "must be a number"},
		"an undeclared port":  {spec: only("SERVICE_81_NAME=web"), problem: "declares no containerPort 81"},
		"a misspelt key":      {spec: only(name, "SERVICE_80_TAG=a:b"), want: plain, problem: "SERVICE_80_TAG is not"},
		"no name":             {spec: only("SERVICE_80_TAGS_a=a:b"), problem: "SERVICE_80_NAME_a is missing"},
		"a variable in it":    {spec: only("SERVICE_80_NAME=$(APP)"), problem: "must be up to"},
		"valueFrom":           {spec: indirect, problem: "literal"},
		"a tag without value": {spec: only(name, "SERVICE_80_TAGS=blue"), want: plain, problem: `"blue" is not key:value`},
		"an interval without unit": {
			spec: only(name, "SERVICE_80_CHECK_INTERVAL=10"), want: plain, problem: "is not a duration",
		},
		"two containers": {
			spec: corev1.PodSpec{Containers: []corev1.Container{container(name), container("SERVICE_80_NAME=b")}},
			want: plain, problem: "give it an id",
		},
		"too long": {
			spec: only(name, "SERVICE_80_TAGS=a:"+strings.Repeat("b", longestValue)), want: plain, problem: "longer than",
		},
		"too many groups": {spec: only(many...), problem: "more than 64"},
	} {
		t.Run(title, func(t *testing.T) {
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: test.spec,
				Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "192.0.2.1"}}},
			}
			p := problems{}
			var got []string
			for id, e := range podEntries(pod, nil, nil, p) {
				label := strings.TrimSuffix(strings.TrimPrefix(id, "pod:shop:web:"), ":ipv4")
				got = append(got, strings.Join(append([]string{label, e.name}, e.tags...), " "))
			}
			if diff := cmp.Diff(test.want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
			messages := strings.Join(slices.Concat(slices.Collect(maps.Values(p))...), "\n")
			if !strings.Contains(messages, test.problem) || test.problem == "" && messages != "" {
				t.Errorf("want the problem %q, got %q", test.problem, messages)
			}
		})
	}
}
