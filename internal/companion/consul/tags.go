package consul

import (
	"encoding/json"
	"maps"
	"strings"
)

const planeKey = "network_plane_type"

// tables are what a pod's tags say, sorted as kube2consul sorted it.
type tables struct {
	base, lb, labels, metadata, ns, checks map[string]string
	// planes are the extra networks to register the pod on.
	planes []string
}

func readTables(g group, p *problems) tables {
	t := tables{
		base: g.table(attributeTags, p), labels: g.table(attributeLabels, p), metadata: g.table(attributeMetadata, p),
		lb: map[string]string{}, ns: map[string]string{},
	}
	const visualRange = "visualRange"
	for key, table := range map[string]map[string]string{"lb_policy": t.lb, "lb_server_params": t.lb, planeKey: t.labels, visualRange: t.labels} {
		if value, tagged := t.base[key]; tagged {
			table[key] = value
			delete(t.base, key)
		}
	}
	if t.labels[visualRange] == "" {
		t.labels[visualRange] = "1"
	}
	if namespace := g.values[attributeNamespace]; namespace != "" {
		t.ns["namespace"] = namespace
	}
	t.planes = splitList(t.labels[planeKey], "|")
	delete(t.labels, planeKey)
	return t
}

// tags returns the tags of the entry on one network, or on the pod's own if plane is empty. A gateway picks
// entries by the label of the network that it is on, so each entry names only its own.
func (t tables) tags(plane string) []string {
	labels := maps.Clone(t.labels)
	if plane != "" {
		labels[planeKey] = plane
	}
	var tags []string
	add := func(name string, table map[string]string) {
		if len(table) == 0 {
			return
		}
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(table) // strings always encode
		tags = append(tags, `"`+name+`":`+strings.TrimSpace(text.String()))
	}
	add("base", t.base)
	add("lb", t.lb)
	add("labels", labels)
	add("metadata", t.metadata)
	add("ns", t.ns)
	add("checks", t.checks)
	return tags
}
