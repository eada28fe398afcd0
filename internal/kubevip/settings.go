package kubevip

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// settings are a kube-vip container's environment and flags, as the kubelet hands them over.
type settings struct {
	env, flags map[string]string
	// elsewhere has the variables that come from a ConfigMap or a Secret.
	elsewhere sets.Set[string]
	// prefixes are those of envFrom, which may set any variable that the pod itself does not.
	prefixes []string
}

// serviceVariables count only if svc_enable is in the environment too.
var serviceVariables = []string{
	"svc_election", "svc_namespace", "svc_leasename", "lb_class_only", "lb_class_name", "lb_class_legacy_handling",
}

// get follows kube-vip, in which the environment overrides a flag.
func (s settings) get(env, flag string) string { return cmp.Or(s.env[env], s.flags[flag]) }

func (s settings) isOn(env, flag string) bool { return isTrue(s.get(env, flag)) }

// isHidden reports whether a setting may have a value that the pod does not show.
func (s settings) isHidden(env, flag string) bool {
	if _, stated := s.env[env]; stated {
		return false
	}
	return s.elsewhere.Has(env) || s.flags[flag] == "" && s.hasFile() ||
		slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(env, prefix) })
}

func (s settings) hasFile() bool { return s.get("config_file", "config-file") != "" }

func readSettings(pod *corev1.Pod, c *corev1.Container) settings {
	s := settings{env: map[string]string{}, flags: map[string]string{}, elsewhere: sets.New[string]()}
	for _, source := range c.EnvFrom {
		s.prefixes = append(s.prefixes, source.Prefix)
	}
	fields := map[string]string{
		"spec.nodeName": pod.Spec.NodeName, "metadata.namespace": pod.Namespace, "metadata.name": pod.Name,
	}
	for _, variable := range c.Env {
		value, known := s.expand(variable.Value)
		if source := variable.ValueFrom; source != nil {
			value, known = fields[cmp.Or(source.FieldRef, &corev1.ObjectFieldSelector{}).FieldPath]
		}
		s.env[variable.Name] = value
		if !known {
			delete(s.env, variable.Name)
			s.elsewhere.Insert(variable.Name)
		}
	}
	s.readFlags(slices.Concat(c.Command, c.Args))
	if s.env["svc_enable"] == "" && !s.isHidden("svc_enable", "services") {
		for _, name := range serviceVariables {
			delete(s.env, name)
		}
	}
	return s
}

func (s settings) readFlags(words []string) {
	for i, word := range words {
		flag, isFlag := strings.CutPrefix(word, "--")
		if !isFlag {
			continue
		}
		name, value, joined := strings.Cut(flag, "=")
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") && words[i+1] != "manager" {
				value = words[i+1]
			}
		}
		if value, known := s.expand(value); known {
			s.flags[name] = value
		}
	}
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(NAME) as the kubelet does. The result is not known if that takes a value that is hidden.
func (s settings) expand(text string) (expanded string, known bool) {
	// References to references double the length at each step, and any tenant can write a pod.
	const longest = 1024
	known = true
	if len(text) > longest {
		return "", false
	}
	expanded = reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		name := match[len("$(") : len(match)-len(")")]
		if value, stated := s.env[name]; stated {
			return value
		}
		known = known && !s.isHidden(name, "")
		return match
	})
	return expanded, known && len(expanded) <= longest
}

func isTrue(text string) bool {
	value, err := strconv.ParseBool(text)
	return err == nil && value
}

func seconds(text string) time.Duration {
	count, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return time.Duration(count) * time.Second
}
