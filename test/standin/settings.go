package standin

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"
)

// Election is how the nodes decide which of them has an address.
type Election int

// The kinds of election.
const (
	PerService Election = iota
	// Global has one Lease in kube-system decide for every Service.
	Global
	// NoElection has every node that could serve an address advertise it.
	NoElection
)

// ServicesFlag turns Services on without svc_enable, and is the one flag that the stand-in knows.
const ServicesFlag = "--services"

// ReadSettings returns the part of a Config that kube-vip takes from its environment and its flags.
func ReadSettings(env func(name string) string, flags []string) (Config, error) {
	isOn := func(name string) bool { return env(name) == "true" }
	config := Config{
		Identity: strings.ToLower(env("vip_nodename")), Election: Global,
		Routed: isOn("bgp_enable") || isOn("vip_routingtable"), ElectsOnDemand: isOn("per_service_election_on_demand"),
	}
	if isOn("bgp_enable") || isOn("vip_routingtable") && !isOn("vip_leaderelection") {
		config.Election = NoElection
	}
	switch {
	case !config.Routed && !isOn("vip_arp"):
		return config, errors.New("vip_arp, bgp_enable or vip_routingtable must be true")
	case isOn("svc_enable"):
		// kube-vip reads these only beside svc_enable.
		config.Namespace, config.GlobalLease = env("svc_namespace"), env("svc_leasename")
		config.Class, config.ClassOnly = env("lb_class_name"), isOn("lb_class_only")
		if isOn("svc_election") {
			config.Election = PerService
		}
	case !slices.Contains(flags, ServicesFlag):
		return config, errors.New("svc_enable must be true: the stand-in serves only Services")
	}
	setting := func(name string) string { return cmp.Or(env(name), DefaultTimings.Env()[name]) }
	var timingsErr, rateErr error
	config.Timings, timingsErr = ParseTimings(
		setting("vip_leaseduration") + "/" + setting("vip_renewdeadline") + "/" + setting("vip_retryperiod"))
	if milliseconds := env("vip_arpRate"); milliseconds != "" {
		config.ARPRate, rateErr = time.ParseDuration(milliseconds + "ms")
	}
	return config, errors.Join(timingsErr, rateErr)
}
