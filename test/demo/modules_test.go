package main

import (
	"encoding/json"
	"os/exec"
	"testing"
)

func versionsIn(t *testing.T, goMod string) map[string]string {
	type module struct{ Path, Version string }
	var file struct {
		Require []module
		Replace []struct{ New module }
	}
	output, err := exec.Command("go", "mod", "edit", "-json", goMod).Output()
	if err == nil {
		err = json.Unmarshal(output, &file)
	}
	if err != nil || len(file.Require) == 0 {
		t.Fatalf("%s has %d requirements: %v", goMod, len(file.Require), err)
	}
	versions := map[string]string{}
	for _, required := range file.Require {
		versions[required.Path] = required.Version
	}
	for _, replaced := range file.Replace {
		versions[replaced.New.Path] = replaced.New.Version
	}
	return versions
}

// One module at another version has the first demo compile all that imports it twice, client-go included.
func TestTheControlPlaneIsBuiltFromTheProductsVersions(t *testing.T) {
	controlPlane := versionsIn(t, "../tools/go.mod")
	for path, want := range versionsIn(t, "../../go.mod") {
		if got, shared := controlPlane[path]; shared && got != want {
			t.Errorf("%s is at %s in go.mod, and at %s in test/tools/go.mod", path, want, got)
		}
	}
}
