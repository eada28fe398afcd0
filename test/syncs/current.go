package syncs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/hashicorp/consul/api"
)

// txnOperation is the part of a transaction's operation that the later rules look at.
type txnOperation struct {
	Service *struct {
		Node    string
		Service struct{ ID, Service string }
	}
	Check *struct {
		Check struct{ Node, CheckID, ServiceID, ServiceName string }
	}
}

// asCurrent returns the address of a proxy that adds what Consul 2.0 asks of a transaction to an older agent.
func (c *Consul) asCurrent() string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.Address})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var operations []txnOperation
		if r.URL.Path == "/v1/txn" && json.Unmarshal(body, &operations) == nil {
			if refusals := c.vet(operations); len(refusals) > 0 {
				w.WriteHeader(http.StatusConflict)
				_ = json.NewEncoder(w).Encode(map[string][]api.TxnError{"Errors": refusals})
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	c.site.Cleanup(server.Close)
	return server.URL
}

// vet judges each operation by the catalog as it was before the transaction, as Consul does.
func (c *Consul) vet(operations []txnOperation) (refusals []api.TxnError) {
	stored := map[string]string{}
	if node, _, _ := c.Client.Catalog().Node(ConsulNode, nil); node != nil {
		for id, service := range node.Services {
			stored[strings.ToLower(id)] = service.Service
		}
	}
	for i, o := range operations {
		var why string
		switch {
		case o.Service != nil:
			service := o.Service.Service
			if name, exists := stored[strings.ToLower(service.ID)]; exists && name != service.Service {
				why = fmt.Sprintf("the ID %q is that of the service %q", service.ID, name)
			}
		case o.Check != nil:
			check := o.Check.Check
			if name, exists := stored[strings.ToLower(check.ServiceID)]; check.ServiceName == "" && !exists ||
				exists && check.ServiceName != "" && check.ServiceName != name {
				why = fmt.Sprintf("the check %q does not name its service", check.CheckID)
			}
		}
		if why != "" {
			refusals = append(refusals, api.TxnError{OpIndex: i, What: why})
		}
	}
	return refusals
}
