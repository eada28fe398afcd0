package healer

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const (
	serverID, secondServerID = "9168b536-cd40-4630-b43f-b259807c6e87", "0d6a2154-0d8e-486b-aa8c-11ad39e3b9ed"
	// The cloud's clock is far from ours.
	cloudSkew = -3 * time.Hour

	byTrust    = "user-id: trustee, password: secret, trust-id: trust"
	trustLogin = `{"auth":{"identity":{"methods":["password"],"password":{"user":{"id":"trustee","password":"secret"}}},` +
		`"scope":{"OS-TRUST:trust":{"id":"trust"}}}}`
)

// cloud is the part of Keystone v3, Nova v2.1 and Magnum v1 that the healer uses, with one cluster. Its servers share
// one state, but for their metadata. It refuses and omits what the real services do; real_cloud_test.go runs those.
type cloud struct {
	url, caFile string
	// patchesHang has Magnum never answer a health report.
	patchesHang atomic.Bool

	mu sync.Mutex
	cloudState
}

type cloudState struct {
	login, token  string
	serverStatus  string
	reboots       []string
	actions       []map[string]any
	loseReply     bool
	clusterStatus string
	enabled       string
	health        string
	reasons       map[string]string
	patches       int

	// stackID is a UUID for Magnum's Heat driver, and a name for its Cluster API drivers.
	stackID  string
	locked   bool
	task     string
	conflict bool
	metadata map[string]map[string]string
	// resizes change no status, as Magnum's do not until its conductor takes them up.
	resizes []string
	// faults has Heat's reason for each node group that has failed.
	faults     map[string]string
	controller string
	// newestMicroversion is the minor number of Magnum's.
	newestMicroversion int
}

// newCloud makes w1 its server, if the site has that node.
func (s *site) newCloud() *cloud {
	c := &cloud{cloudState: cloudState{
		login: trustLogin, token: "first", serverStatus: "ACTIVE",
		clusterStatus: "CREATE_COMPLETE", enabled: "True", health: "UNKNOWN",
		stackID: "9c6f1169-7300-4d08-a444-d2be38758719", controller: "magnum-auto-healer", newestMicroversion: 14,
		metadata: map[string]map[string]string{serverID: {}, secondServerID: {}},
	}}
	c.act("reboot", -time.Hour)
	mux := http.NewServeMux()
	for pattern, handler := range map[string]func(*http.Request) (int, any){
		"POST /identity/v3/auth/tokens":                      c.logIn,
		"GET /compute/v2.1/servers/{id}":                     c.showServer,
		"GET /compute/v2.1/servers/{id}/os-instance-actions": c.listActions,
		"POST /compute/v2.1/servers/{id}/action":             c.reboot,
		"POST /compute/v2.1/servers/{id}/metadata":           c.setMetadata,
		"POST /magnum/v1/clusters/k8s/actions/resize":        c.resize,
		"GET /magnum/v1/clusters/k8s/nodegroups":             c.listGroups,
		"GET /magnum/v1/clusters/k8s/nodegroups/{name}":      c.showGroup,
		"GET /magnum/v1/clusters/k8s":                        c.showCluster,
		"PATCH /magnum/v1/clusters/k8s":                      c.patchCluster,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, handler) })
	}
	server := httptest.NewTLSServer(mux)
	s.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.url, c.caFile = server.URL, s.File(string(authority))
	if s.nodes["w1"] != nil {
		s.setServer("w1", serverID)
	}
	return c
}

func (c *cloud) config(credentials string) string {
	return fmt.Sprintf("cluster-name: k8s\nopenstack: {auth-url: '%s/identity/v3', region: two, ca-file: '%s', %s}\n",
		c.url, c.caFile, credentials)
}

func (c *cloud) change(change func(*cloudState)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.cloudState)
}

func (c *cloud) serve(w http.ResponseWriter, r *http.Request, handler func(*http.Request) (int, any)) {
	if r.Method == http.MethodPatch && c.patchesHang.Load() {
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has gone.
		<-r.Context().Done()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	code, body := http.StatusUnauthorized, any(nil)
	if strings.HasPrefix(r.URL.Path, "/identity/") || r.Header.Get("X-Auth-Token") == c.token {
		code, body = handler(r)
	}
	if code == http.StatusCreated {
		w.Header().Set("X-Subject-Token", c.token)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header()["Date"] = nil // uWSGI sends none.
	w.WriteHeader(code)
	if body != nil {
		_ = json.NewEncoder(w).Encode(body)
	}
}

func (c *cloud) logIn(r *http.Request) (int, any) {
	if body, _ := io.ReadAll(r.Body); string(body) != c.login {
		return http.StatusUnauthorized, map[string]any{"error": "unexpected login " + string(body)}
	}
	service := func(kind, path string) map[string]any {
		return map[string]any{"type": kind, "endpoints": []map[string]string{
			{"interface": "public", "region": "one", "region_id": "one", "url": c.url + "/elsewhere" + path},
			{"interface": "internal", "region": "two", "region_id": "two", "url": c.url + "/internal" + path},
			{"interface": "public", "region": "two", "region_id": "two", "url": c.url + path},
		}}
	}
	return http.StatusCreated, map[string]any{"token": map[string]any{
		"issued_at":  time.Now().Add(cloudSkew).UTC().Format("2006-01-02T15:04:05") + ".000000Z",
		"expires_at": "2099-01-01T00:00:00.000000Z",
		"catalog":    []any{service("compute", "/compute/v2.1"), service("container-infra", "/magnum/v1")},
	}}
}

func (c *cloud) showServer(r *http.Request) (int, any) {
	id := r.PathValue("id")
	if c.metadata[id] == nil {
		return http.StatusNotFound, nil
	}
	server := map[string]any{
		"id": id, "status": c.serverStatus, "OS-EXT-STS:task_state": c.task, "metadata": c.metadata[id],
		"addresses": map[string]any{"private": []any{map[string]any{"addr": "192.0.2.21", "version": 4}}},
	}
	// The first microversion does not show the lock.
	if r.Header.Get("X-OpenStack-Nova-API-Version") != "" {
		server["locked"] = c.locked
	}
	return http.StatusOK, map[string]any{"server": server}
}

func (c *cloud) setMetadata(r *http.Request) (int, any) {
	var request struct{ Metadata map[string]string }
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		return http.StatusBadRequest, nil
	}
	if c.locked || c.serverStatus == "ERROR" {
		return http.StatusConflict, nil
	}
	metadata := c.metadata[r.PathValue("id")]
	maps.Copy(metadata, request.Metadata)
	return http.StatusOK, map[string]any{"metadata": metadata}
}

var nodeGroups = map[string]map[string]any{
	"default-worker": {"role": "worker", "node_count": 2, "node_addresses": []string{"192.0.2.11", "192.0.2.12"}},
	"edge":           {"role": "worker", "node_count": 3, "node_addresses": []string{"192.0.2.20", "192.0.2.21"}},
}

// listGroups leaves the addresses out, as Magnum does.
func (c *cloud) listGroups(*http.Request) (int, any) {
	return http.StatusOK, map[string]any{"nodegroups": []map[string]string{
		{"uuid": "default-worker", "name": "default-worker"}, {"uuid": "edge", "name": "edge"},
	}}
}

func (c *cloud) showGroup(r *http.Request) (int, any) {
	group := maps.Clone(nodeGroups[r.PathValue("name")])
	group["name"] = r.PathValue("name")
	return http.StatusOK, group
}

func (c *cloud) resize(r *http.Request) (int, any) {
	if c.conflict {
		return http.StatusConflict, nil
	}
	body, _ := io.ReadAll(r.Body)
	c.resizes = append(c.resizes, string(body))
	if c.loseReply {
		return http.StatusGatewayTimeout, nil
	}
	return http.StatusAccepted, map[string]string{"uuid": "k8s"}
}

func (c *cloud) resizesAre(want ...string) func() error {
	return func() (err error) {
		c.change(func(c *cloudState) { err = bedtest.Differs(want, c.resizes) })
		return err
	}
}

// stop records a stop, which has no user if Nova has found the guest powered off.
func (c *cloudState) stop(user string) {
	c.act("stop", 0)
	c.serverStatus = "SHUTOFF"
	if user != "" {
		c.actions[0]["user_id"] = user
	}
}

func (c *cloud) listActions(*http.Request) (int, any) {
	return http.StatusOK, map[string]any{"instanceActions": c.actions}
}

func (c *cloudState) act(action string, when time.Duration) {
	start := time.Now().Add(cloudSkew + when).UTC().Format("2006-01-02T15:04:05.000000")
	c.actions = append([]map[string]any{{"action": action, "instance_uuid": serverID, "start_time": start}}, c.actions...)
}

func (c *cloud) reboot(r *http.Request) (int, any) {
	var request struct{ Reboot struct{ Type string } }
	switch err := json.NewDecoder(r.Body).Decode(&request); {
	case err != nil || request.Reboot.Type != "SOFT" && request.Reboot.Type != "HARD":
		return http.StatusBadRequest, nil
	case request.Reboot.Type == "SOFT" && (c.serverStatus != "ACTIVE" || c.task != ""), c.locked, c.conflict,
		!slices.Contains([]string{"", "rebooting", "reboot_pending", "reboot_started", "rebooting_hard"}, c.task),
		strings.HasPrefix(c.serverStatus, "SHELVED"):
		return http.StatusConflict, nil
	}
	c.reboots = append(c.reboots, request.Reboot.Type)
	c.act("reboot", 0)
	if c.loseReply {
		return http.StatusGatewayTimeout, nil
	}
	return http.StatusAccepted, nil
}

func (c *cloud) showCluster(r *http.Request) (int, any) {
	_, minor, _ := strings.Cut(r.Header.Get("OpenStack-API-Version"), " 1.")
	microversion, err := strconv.Atoi(minor)
	if err != nil { // "latest"
		microversion = c.newestMicroversion
	}
	if microversion > c.newestMicroversion {
		return http.StatusNotAcceptable, nil
	}
	stackKey := "stack_id"
	if microversion >= 13 {
		stackKey = "cluster_id"
	}
	return http.StatusOK, map[string]any{
		"name": "k8s", stackKey: c.stackID, "status": c.clusterStatus, "faults": c.faults,
		"labels":        map[string]string{"auto_healing_enabled": c.enabled, "auto_healing_controller": c.controller},
		"health_status": c.health, "health_status_reason": c.reasons,
		"created_at": "2016-08-29T06:51:31+00:00", "updated_at": nil,
	}
}

func (c *cloud) patchCluster(r *http.Request) (int, any) {
	var patch []struct{ Op, Path, Value string }
	err := json.NewDecoder(r.Body).Decode(&patch)
	if !strings.HasSuffix(c.clusterStatus, "_COMPLETE") {
		patch = nil // Magnum's API accepts it, and its conductor drops it.
	}
	for _, change := range patch {
		switch change.Op + " " + change.Path {
		case "replace /health_status":
			c.health = change.Value
		case "replace /health_status_reason":
			c.reasons = nil
			err = json.Unmarshal([]byte(change.Value), &c.reasons)
		default:
			return http.StatusBadRequest, nil
		}
	}
	c.patches++
	if err != nil {
		return http.StatusBadRequest, nil
	}
	return http.StatusAccepted, map[string]string{"uuid": "k8s"}
}

func (c *cloud) rebootsAre(want string) func() error {
	return func() (err error) {
		c.change(func(c *cloudState) { err = bedtest.Equal("the list of reboots", strings.Join(c.reboots, " "), want) })
		return err
	}
}

func (c *cloud) healthIs(status, reasons string) func() error {
	return func() (err error) {
		c.change(func(c *cloudState) {
			err = bedtest.Equal("the health", fmt.Sprint(c.health, " ", c.reasons), status+" "+reasons)
		})
		return err
	}
}
