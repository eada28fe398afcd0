package kubevip

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// release is a version's major, minor and patch number.
type release [3]uint

// LatestKnown is the latest version that has been studied. A later one, or one without a tag, is taken to be alike.
const LatestKnown = "v1.2.3"

// The releases that brought what their names say.
var (
	slicesByDefault   = release{1, 0, 0}
	namedLeases       = release{1, 0, 1}
	lowerCaseIdentity = release{1, 2, 0}
	electionOnDemand  = release{1, 2, 2}
)

func imageVersion(image string) (string, release) {
	name, _, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	v, err := version.ParseGeneric(tag)
	if err != nil {
		return "", release{}
	}
	return tag, release{v.Major(), v.Minor(), v.Patch()}
}

// IsLaterThanKnown reports whether its version came after LatestKnown.
func (i Instance) IsLaterThanKnown() bool {
	_, latest := imageVersion(":" + LatestKnown)
	return slices.Compare(i.release[:], latest[:]) > 0
}

// TakesLeaseNames reports whether it heeds kube-vip.io/leaseName.
func (i Instance) TakesLeaseNames() bool { return !i.isBefore(namedLeases) }

func (i Instance) isBefore(r release) bool { return i.versionIn(release{}, r) }

// NeverCompetesAgain reports whether this kube-vip, once it has lost a Lease, ignores it until it is restarted.
func (i Instance) NeverCompetesAgain() bool { return i.versionIn(release{1, 1, 0}, release{1, 2, 2}) }

// SleepsAfterLoss reports whether this kube-vip, once it has lost the Lease of a Service under policy Cluster,
// ignores it until the Service changes.
func (i Instance) SleepsAfterLoss() bool { return i.versionIn(release{0, 0, 0}, release{0, 8, 8}) }

// KnownFault describes what is wrong with this version, or returns "".
func (i Instance) KnownFault() string {
	switch {
	case i.NeverCompetesAgain():
		return "never competes again for a Lease that it lost, until it is restarted"
	case i.versionIn(release{1, 0, 1}, release{1, 0, 4}):
		return "can stall its election after an API timeout"
	case i.versionIn(release{0, 6, 4}, release{0, 8, 11}):
		return "takes a VIP off the interface for up to 3 s at any change to its Service"
	}
	return ""
}

func (i Instance) versionIn(from, before release) bool {
	return i.Version != "" && slices.Compare(i.release[:], from[:]) >= 0 && slices.Compare(i.release[:], before[:]) < 0
}
