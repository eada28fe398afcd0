package integration

import (
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// oddValues makes values from a CRD's schema. Most pass it, and the API server is the judge.
type oddValues struct {
	*rand.Rand
	// likely are texts that mean something in the cluster, such as nodes' names and addresses.
	likely []string
}

var (
	oddTimes = []string{
		"2030-01-01T00:00:00Z", "2020-01-01T00:00:00.000000Z", "2030-01-01t00:00:00z", "2030-01-01T00:00:00.5+05:30",
		"2030-01-01T00:00:00x123456789012345678901234567890Z", "2030-01-01T00:00:00-99:99", "2030-01-01T00:00:00Ztail",
		"0001-01-01T00:00:00Z", "0001-01-01T00:00:00.000000Z", "0000-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00",
	}
	oddTexts = []string{
		"", " ", "soon", "5s", "-5s", "7d", "2562047h", "9999999h", "*", "Agent", "KubeVip", "In", "Exists", "%s%n",
		"a\x00b", "\x1b[2J\n", "é", "0.0.0.0", "::", "ff02::1", "fe80::1%eth0", "::ffff:192.0.2.1", "10.0.0.0/33",
		strings.Repeat("long", 60),
	}
	oddNumbers = []any{
		int64(0), int64(1), int64(-1), int64(math.MaxInt32), int64(math.MaxInt32 + 1), int64(math.MaxInt64),
		int64(math.MinInt64), 1e3, 1.0000000001, 1e19,
	}
)

func oneOf[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

func (o oddValues) of(schema apiextensionsv1.JSONSchemaProps) any {
	switch {
	case len(schema.Enum) > 0:
		var value any
		_ = json.Unmarshal(oneOf(o.Rand, schema.Enum).Raw, &value) // it has been parsed before
		return value
	case schema.Type == "object":
		return o.object(schema)
	case schema.Type == "array":
		items := make([]any, o.IntN(3))
		for i := range items {
			items[i] = o.of(*schema.Items.Schema)
		}
		return items
	case schema.Type == "boolean":
		return o.IntN(2) == 0
	case schema.Type == "integer":
		return oneOf(o.Rand, oddNumbers)
	case schema.Format == "date-time":
		return oneOf(o.Rand, oddTimes)
	case schema.Pattern != "":
		return oneOf(o.Rand, []string{"Ready", "Valid", "Other"})
	case o.IntN(2) == 0:
		return oneOf(o.Rand, o.likely)
	}
	return oneOf(o.Rand, oddTexts)
}

func (o oddValues) object(schema apiextensionsv1.JSONSchemaProps) map[string]any {
	fields := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		if slices.Contains(schema.Required, name) || o.IntN(2) == 0 {
			fields[name] = o.of(schema.Properties[name])
		}
	}
	if schema.AdditionalProperties != nil && o.IntN(4) > 0 {
		fields[oneOf(o.Rand, oddTexts)] = o.of(*schema.AdditionalProperties.Schema)
	}
	return fields
}
