package main

import (
	"io"
	"strings"
	"testing"
)

func TestFlags(t *testing.T) {
	for args, want := range map[string]string{
		"":                                 "",
		"--takeover-after=0.1s":            "",
		"--metrics-bind-address=[::1]:80":  "",
		"--health-probe-bind-address=0":    "",
		"--node-name=":                     "--node-name is required",
		"--node-name=$(NODE)":              `"$(NODE)" is not the name of a Node`,
		"--namespace=a/b":                  "is not the name of a namespace",
		"--takeover-after=99ms":            "must be at least 100ms, not 99ms",
		"--takeover-after=1":               "missing unit",
		"--arp-rate=-1":                    "--arp-rate must be",
		"--arp-rate=NaN":                   "--arp-rate must be",
		"--health-probe-bind-address=8447": "must be HOST:PORT",
		"--log-level=loud":                 "--log-level",
		"--keep-connections false":         `unexpected argument "false"`,
	} {
		_, err := parseFlags(strings.Fields("--node-name=n1 "+args), io.Discard)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
