package lint

import (
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/width"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

var (
	serviceKind = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
	policyKind  = metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "VIPPolicy"}
)

// typeOf returns an object's type as Kubernetes reads it, and as its author may have meant it.
func typeOf(fields map[string]any) (exact, meant metav1.TypeMeta) {
	exact.APIVersion, meant.APIVersion = textOf(fields, "apiVersion")
	exact.Kind, meant.Kind = textOf(fields, "kind")
	return exact, meant
}

func textOf(fields map[string]any, key string) (exact, meant string) {
	exact, _ = fields[key].(string)
	if exact != "" {
		return exact, strings.TrimSpace(exact)
	}
	for other, value := range fields {
		text, _ := value.(string)
		if strings.EqualFold(other, key) {
			meant = max(meant, strings.TrimSpace(text))
		}
	}
	return "", meant
}

// meansService allows for typos in the core group, in which no other kind comes near.
func meansService(meant metav1.TypeMeta) bool {
	const longestKind, mostTypos = 63, 2
	if meant.APIVersion == "" {
		return strings.EqualFold(meant.Kind, serviceKind.Kind)
	}
	return strings.EqualFold(meant.APIVersion, serviceKind.APIVersion) && len(meant.Kind) <= longestKind &&
		levenshtein.ComputeDistance(strings.ToLower(width.Fold.String(meant.Kind)), "service") <= mostTypos
}

// meansPolicy takes any kind in our group for it, unless that is the other one or a list.
func meansPolicy(meant metav1.TypeMeta) bool {
	group, _, _ := strings.Cut(strings.ToLower(meant.APIVersion), "/")
	kind := strings.ToLower(meant.Kind)
	return kind == "vippolicy" && (group == "" || strings.Contains(group, "vip")) ||
		group == v1alpha1.GroupVersion.Group && kind != "vipassignment" && !strings.HasSuffix(kind, "list")
}

// itemType keeps a wrong case in a list's kind, so that its items are reported for it.
func itemType(list metav1.TypeMeta) metav1.TypeMeta {
	if strings.EqualFold(list.Kind, "ServiceList") && list.Kind != "ServiceList" {
		list.Kind = "service"
	}
	list.Kind = strings.TrimSuffix(list.Kind, "List")
	return list
}
