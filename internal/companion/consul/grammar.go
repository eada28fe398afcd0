package consul

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The attributes of kube2consul's keys.
const (
	attributeName      = "NAME"
	attributeTags      = "TAGS"
	attributeLabels    = "ROUTE_LABELS"
	attributeMetadata  = "META_DATA"
	attributeNamespace = "NAMESPACE"
	checkHTTP          = "CHECK_HTTP"
	checkTCP           = "CHECK_TCP"
	checkTTL           = "CHECK_TTL"
	checkCommand       = "CHECK_CMD"
	checkScript        = "CHECK_SCRIPT"
	checkInterval      = "CHECK_INTERVAL"
	checkTimeout       = "CHECK_TIMEOUT"
)

// Limits on one object, which keep one author from filling the catalog or outgrowing a transaction.
const (
	mostGroups   = 64
	longestValue = 4096
	longestName  = 128
)

var (
	serviceAttributes = []string{attributeName, attributeTags}
	podAttributes     = []string{
		attributeName, attributeTags, attributeLabels, attributeMetadata, attributeNamespace,
		checkHTTP, checkTCP, checkTTL, checkCommand, checkScript, checkInterval, checkTimeout,
	}

	keyPattern = regexp.MustCompile(
		`^(?i)SERVICE_([^_]*)_(` + strings.Join(podAttributes, "|") + `)(?:_([a-z0-9._-]{1,63}))?$`)
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
)

const keyPrefix = "SERVICE_"

// isAnnotationKey reports whether an annotation is meant for us, however well it is written.
func isAnnotationKey(key string) bool {
	return len(key) >= len(keyPrefix) && strings.EqualFold(key[:len(keyPrefix)], keyPrefix)
}

// isVariableKey is the same for the environment, which programs fill with the likes of SERVICE_ACCOUNT_NAME.
func isVariableKey(key string) bool {
	if !isAnnotationKey(key) {
		return false
	}
	port, _, _ := strings.Cut(key[len(keyPrefix):], "_")
	if _, err := strconv.ParseUint(port, 10, 64); err == nil {
		return true
	}
	return strings.HasPrefix(key, keyPrefix) && port != strings.ToUpper(port) && keyPattern.MatchString(key)
}

// setting is an annotation or an environment variable.
type setting struct{ key, value string }

// group is the settings that share a port and an id.
type group struct {
	port   int
	id     string
	values map[string]string // by attribute
}

// label tells a group from the others of its object.
func (g group) label() string { return strconv.Itoa(g.port) + g.suffix() }

func (g group) isFor(port corev1.ContainerPort) bool { return int(port.ContainerPort) == g.port }

// key returns an attribute's key, for messages.
func (g group) key(attribute string) string {
	return keyPrefix + strconv.Itoa(g.port) + "_" + attribute + g.suffix()
}

func (g group) suffix() string {
	if g.id == "" {
		return ""
	}
	return "_" + g.id
}

// parseGroups returns the groups that have a NAME. Of two settings for one attribute, the later wins.
func parseGroups(settings []setting, attributes []string, p problems) []group {
	byLabel := map[string]group{}
	for _, s := range settings {
		parts := keyPattern.FindStringSubmatch(s.key)
		if parts == nil || !slices.Contains(attributes, strings.ToUpper(parts[2])) {
			p.malformed("%s is not SERVICE_<port>_<attribute>[_<id>] with one of the attributes %s",
				s.key, strings.Join(attributes, ", "))
			continue
		}
		port, err := strconv.ParseUint(parts[1], 10, 16)
		if err != nil || port == 0 {
			p.malformed("%s: the port must be a number from 1 to 65535", s.key)
			continue
		}
		if len(s.value) > longestValue {
			p.malformed("%s is longer than %d bytes", s.key, longestValue)
			continue
		}
		g := group{port: int(port), id: parts[3], values: map[string]string{}}
		if known, found := byLabel[g.label()]; found {
			g = known
		} else if len(byLabel) == mostGroups {
			p.malformed("nothing is registered, because there are more than %d ports and ids", mostGroups)
			return nil
		}
		attribute, value := strings.ToUpper(parts[2]), strings.TrimSpace(s.value)
		if earlier, given := g.values[attribute]; given && earlier != value {
			p.malformed("%s is given twice, and %s counts", g.key(attribute), s.key)
		}
		g.values[attribute], byLabel[g.label()] = value, g
	}

	var groups []group
	for _, g := range byLabel {
		if g.values[attributeName] == "" {
			p.malformed("%s is missing, so the other keys of that port and id do nothing", g.key(attributeName))
		} else {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Or(a.port-b.port, strings.Compare(a.id, b.id)) })
	return groups
}

// name returns the name of the group's Consul service, or "" if it can have none.
func (g group) name(prefix string, p problems) string {
	name := prefix + g.values[attributeName]
	if namespace := g.values[attributeNamespace]; namespace != "" {
		name += "-" + namespace
	}
	name = strings.ReplaceAll(name, ".", "-")
	switch {
	case !namePattern.MatchString(name) || len(name) > longestName:
		p.malformed("%s: the name %q must be up to %d letters, digits, dots, hyphens and underscores",
			g.key(attributeName), name, longestName)
	case strings.EqualFold(name, "consul"):
		p.malformed("%s: the name %q is that of Consul's own servers", g.key(attributeName), name)
	default:
		return name
	}
	return ""
}

func splitList(text, separator string) []string {
	var items []string
	for item := range strings.SplitSeq(text, separator) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// table returns the key:value pairs of an attribute.
func (g group) table(attribute string, p problems) map[string]string {
	table := map[string]string{}
	for _, item := range splitList(g.values[attribute], ",") {
		if key, value, isPair := cutPair(item); isPair {
			table[key] = value
		} else {
			p.malformed("%s: %q is not key:value, and is left out", g.key(attribute), item)
		}
	}
	return table
}

func cutPair(item string) (key, value string, isPair bool) {
	key, value, isPair = strings.Cut(item, ":")
	key = strings.TrimSpace(key)
	return key, strings.TrimSpace(value), isPair && key != ""
}
