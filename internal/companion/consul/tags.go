package consul

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"
)

const planeKey, rangeKey = "network_plane_type", "visualRange"

// tableNames are the tables that a pod's tags can have, in kube2consul's order.
var tableNames = []string{"base", "lb", "labels", "metadata", "ns", "checks"}

// movedTags names the table of each of the TAGS that does not stay in "base".
var movedTags = map[string]string{"lb_policy": "lb", "lb_server_params": "lb", planeKey: "labels", rangeKey: "labels"}

// tables are what a pod's tags say, by the table's name.
type tables map[string]map[string]string

// readTables also returns the extra networks to register the pod on.
func readTables(g group, p problems) (t tables, planes []string) {
	t = tables{
		"base": g.table(attributeTags, p), "labels": g.table(attributeLabels, p),
		"metadata": g.table(attributeMetadata, p), "lb": {},
	}
	for key, table := range movedTags {
		if value, tagged := t["base"][key]; tagged {
			t[table][key] = value
			delete(t["base"], key)
		}
	}
	t["labels"][rangeKey] = cmp.Or(t["labels"][rangeKey], "1")
	if namespace := g.values[attributeNamespace]; namespace != "" {
		t["ns"] = map[string]string{"namespace": namespace}
	}
	planes = splitList(t["labels"][planeKey], "|")
	delete(t["labels"], planeKey)
	return t, planes
}

// tags returns the tags of the entry on one network, or on the pod's own if plane is empty. A gateway picks
// entries by the label of the network that it is on, so each entry names only its own.
func (t tables) tags(plane string) (tags []string) {
	for _, name := range tableNames {
		table := maps.Clone(t[name])
		if name == "labels" && plane != "" {
			table[planeKey] = plane
		}
		if len(table) > 0 {
			var text strings.Builder
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(table) // strings always encode
			tags = append(tags, `"`+name+`":`+strings.TrimSpace(text.String()))
		}
	}
	return tags
}
