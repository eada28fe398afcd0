package consul

import (
	"os"
	"strings"
	"testing"
	"time"
)

// Complete only reads the settings, so nothing connects to these addresses.
func TestCredentialsDoNotCrossTheNetworkInTheClear(t *testing.T) {
	const secret = "hunter2"
	const token, login = "CONSUL_HTTP_TOKEN=" + secret, "CONSUL_HTTP_AUTH=sync:" + secret
	for _, test := range []struct {
		address, env string
		refused      bool
	}{
		{"http://consul.invalid:8500", token, true},
		{"consul.invalid:8500", token, true},
		{"http://192.0.2.1:8500/consul", login, true},
		{"http://localhost.invalid", token, true},
		{"http://consul.invalid:8500", "", false},
		{"https://consul.invalid:8501", token, false},
		{"consul.invalid:8501", token + " CONSUL_HTTP_SSL=true", false},
		{"127.0.0.1:8500", token, false},
		{"http://[::1]:8500", token, false},
		{"http://localhost:8500/consul", login, false},
		{"unix://" + t.TempDir() + "/consul.sock", token, false},
	} {
		t.Run(test.address, func(t *testing.T) {
			setConsulEnv(t, append(strings.Fields(test.env), "CONSUL_HTTP_ADDR="+test.address)...)
			options := Options{ResyncInterval: time.Minute}
			err := options.Complete()
			if refused := err != nil; refused != test.refused {
				t.Fatalf("refused: %t, want %t: %v", refused, test.refused, err)
			}
			if err != nil && (!strings.Contains(err.Error(), "in the clear") || strings.Contains(err.Error(), secret)) {
				t.Errorf("the message is %q", err)
			}
			options.AllowPlaintextCredentials = true
			if err := options.Complete(); err != nil {
				t.Errorf("with --allow-plaintext-credentials: %v", err)
			}
		})
	}
}

// A template renders an unset variable as a blank, which must not open the catalog to every namespace.
func TestAnAllowListOfBlanksIsRefused(t *testing.T) {
	setConsulEnv(t, "CONSUL_HTTP_ADDR=127.0.0.1:8500")
	for _, list := range [][]string{{}, {""}, {" ", ""}} {
		options := Options{ResyncInterval: time.Minute, AllowNamespaces: list}
		if err := options.Complete(); err == nil || !strings.Contains(err.Error(), "--allow-namespaces") {
			t.Errorf("%q: %v", list, err)
		}
	}
}

// setConsulEnv leaves no other CONSUL_* variable set.
func setConsulEnv(t *testing.T, variables ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CONSUL_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}
