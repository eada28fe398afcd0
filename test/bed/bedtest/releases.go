package bedtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Release is an earlier one, which the Makefile has taken from git.
type Release struct {
	Version string
	// Source is the root of its tree. Only "make test-upgrade" builds its Binary.
	Source, Binary string
}

// Releases returns those that upgrades are tested from, or leaves the test out.
func Releases(t testing.TB) []Release {
	t.Helper()
	var releases []Release
	for _, entry := range strings.Fields(os.Getenv("RELEASES")) {
		version, folder, _ := strings.Cut(entry, "=")
		releases = append(releases, Release{
			Version: version, Source: filepath.Join(folder, "source"), Binary: filepath.Join(folder, "kube-vip-balancer"),
		})
	}
	if len(releases) == 0 {
		t.Skip(`run "make test-upgrade" or "make test-install", which fetch the earlier releases`)
	}
	return releases
}

// ReleaseOf returns the release that has the version.
func ReleaseOf(t testing.TB, version string) Release {
	t.Helper()
	for _, release := range Releases(t) {
		if release.Version == version {
			return release
		}
	}
	t.Fatalf("RELEASES lacks %s", version)
	return Release{}
}
