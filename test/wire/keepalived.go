//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// keepalivedOn gives the trial's VIPs one VRRP instance for each family, with the Services' order of nodes.
func (t *trial) keepalivedOn(n *node) (*bed.Process, error) {
	tuning := ""
	if t.column == fastKeepalived {
		tuning = fmt.Sprintf("version 3\nadvert_int %g", fastTiming.Seconds())
	}
	families := map[string][]string{}
	for _, vip := range t.vips {
		families[ipVersion(vip)] = append(families[ipVersion(vip)], vip.String())
	}
	var config []byte
	for version, vips := range families {
		config = fmt.Appendf(config, `vrrp_instance ipv%[1]s {
			interface %[2]s
			virtual_router_id %[1]s
			priority %[3]d
			%[4]s
			virtual_ipaddress {
				%[5]s
			}
		}
		`, version, hostInterface, 100+50*slices.Index(nodeNames, n.name), tuning, strings.Join(vips, "\n"))
	}
	// Files of its own for each start, since the child of a killed keepalived removes them late.
	folder, err := os.MkdirTemp(n.home, "keepalived")
	if err != nil {
		return nil, err
	}
	files := filepath.Join(folder, t.namespace)
	return t.bed.NewProcess("keepalived-"+n.name, t.opts.peers.keepalived,
		"--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file="+files+".conf",
		"--pid="+files+".pid", "--vrrp_pid="+files+"-vrrp.pid",
	), os.WriteFile(files+".conf", config, 0o600)
}
