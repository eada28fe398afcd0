package consul

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

const (
	writeTimeout, readTimeout = 15 * time.Second, time.Minute
	// Consul's limits on a transaction are 64 operations and 512 KiB. An entry takes two, and the node's guard one.
	entriesPerTransaction = 31
	bytesPerTransaction   = 256 << 10
	// The errors of a transaction have no codes, only these words.
	saysNotFound, saysDenied = "doesn't exist", "Permission denied"
)

var errNodeGone = errors.New("the cluster's node is not in the catalog")

// catalog is the part of Consul's catalog that is under the cluster's node.
type catalog struct {
	client *api.Client
	node   string
}

// operation is part of a transaction. The API's own types have fields that an older Consul refuses.
type operation = map[string]map[string]any

type outcome struct {
	Results []struct{ Node *api.Node }
	Errors  []api.TxnError
}

// transact returns an outcome with Errors if Consul rolled the transaction back.
func (c catalog) transact(ctx context.Context, operations ...any) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var o outcome
	_, err := c.client.Raw().Write("/v1/txn", operations, &o, new(api.WriteOptions).WithContext(ctx))
	if status, isStatus := errors.AsType[api.StatusError](err); isStatus && status.Code == http.StatusConflict {
		if json.Unmarshal([]byte(status.Body), &o) == nil && len(o.Errors) > 0 {
			return o, nil
		}
	}
	return o, err
}

func (c catalog) getNode() operation {
	return operation{"Node": {"Verb": "get", "Node": map[string]string{"Node": c.node}}}
}

// createNode fails if the node exists.
func (c catalog) createNode(clusterID string) operation {
	// Consul wants an address. Nothing connects to it, since every entry has its own.
	node := map[string]any{"Node": c.node, "Address": "127.0.0.1",
		"Meta": map[string]string{formatKey: formatVersion, clusterKey: clusterID}}
	return operation{"Node": {"Verb": "cas", "Node": node}}
}

// verify returns the index at which the node was created, if it is there and is this cluster's.
func (c catalog) verify(ctx context.Context, clusterID string) (created uint64, err error) {
	o, err := c.transact(ctx, c.getNode())
	switch {
	case err != nil:
		return 0, err
	case len(o.Errors) > 0 && strings.Contains(o.Errors[0].What, saysNotFound):
		return 0, errNodeGone
	case len(o.Errors) > 0:
		return 0, fmt.Errorf("reading the node %q: %s", c.node, o.Errors[0].What)
	// Consul leaves out a result that the token may not read.
	case len(o.Results) == 0 || o.Results[0].Node == nil:
		return 0, fmt.Errorf("the token may not read the node %q: give it a policy that may write that node", c.node)
	case o.Results[0].Node.Meta[clusterKey] != clusterID:
		return 0, fmt.Errorf("the node %q belongs to another cluster or to an agent: "+
			"choose another --cluster-name, or deregister that node", c.node)
	}
	return o.Results[0].Node.CreateIndex, nil
}

// claim creates the node if there is none, and returns what verify does.
func (c catalog) claim(ctx context.Context, clusterID string) (created uint64, err error) {
	created, err = c.verify(ctx, clusterID)
	if !errors.Is(err, errNodeGone) {
		return created, err
	}
	o, err := c.transact(ctx, c.createNode(clusterID))
	if err == nil && len(o.Errors) > 0 {
		err = errors.New(o.Errors[0].What)
	}
	if err != nil {
		return 0, fmt.Errorf("creating the node %q: %w", c.node, err)
	}
	return c.verify(ctx, clusterID)
}

// checkClaim returns the error that claim would, and writes nothing.
func (c catalog) checkClaim(ctx context.Context, clusterID string) error {
	if _, err := c.verify(ctx, clusterID); !errors.Is(err, errNodeGone) {
		return err
	}
	// One operation needs the node and the other its absence, so Consul checks the token's rights and then rolls back.
	o, err := c.transact(ctx, c.getNode(), c.createNode(clusterID))
	for _, failure := range o.Errors {
		if strings.Contains(failure.What, saysDenied) {
			return fmt.Errorf("creating the node %q: %s", c.node, failure.What)
		}
	}
	return err
}

// read returns our entries of one kind, by object.
func (c catalog) read(ctx context.Context, kind string) (map[observe.Key]entries, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	startsWithKind := func(field string) *api.QueryOptions {
		filter := fmt.Sprintf(`%s matches "^%s:"`, field, kind)
		return (&api.QueryOptions{RequireConsistent: true, Filter: filter}).WithContext(ctx)
	}
	// Not Catalog().Node, which Consul 1.7 filters by ID where a token names services.
	node, _, err := c.client.Catalog().NodeServiceList(c.node, startsWithKind("ID"))
	if err != nil {
		return nil, err
	}
	if node == nil || node.Node == nil {
		return nil, errNodeGone
	}
	checks, _, err := c.client.Health().Node(c.node, startsWithKind("CheckID"))
	if err != nil {
		return nil, err
	}
	healths := make(map[string]health, len(checks))
	for _, check := range checks {
		if check.ServiceID == check.CheckID {
			healths[check.CheckID] = health{check.Status, check.Output}
		}
	}
	found := map[observe.Key]entries{}
	for _, service := range node.Services {
		if key, ours := ownerOf(kind, service); ours {
			if found[key] == nil {
				found[key] = entries{}
			}
			found[key][strings.ToLower(service.ID)] = entry{
				id: service.ID, name: service.Service, address: service.Address, port: service.Port,
				tags: service.Tags, meta: service.Meta, health: healths[service.ID],
			}
		}
	}
	return found, nil
}

// change registers an entry, in place if it exists, or removes it.
type change struct {
	object observe.Key
	entry  entry
	remove bool
	// refusal is Consul's reason for not making the change.
	refusal string
}

// operations sets an entry and its check together, because an entry without a check counts as healthy.
func (c catalog) operations(ch *change) []operation {
	e := ch.entry
	service := map[string]any{"ID": e.id, "Service": e.name}
	if ch.remove {
		return []operation{{"Service": {"Verb": "delete", "Node": c.node, "Service": service}}}
	}
	service["Address"], service["Port"], service["Tags"], service["Meta"] = e.address, e.port, e.tags, e.meta
	service["Weights"] = api.AgentWeights{Passing: 1, Warning: 1}
	// Consul authorises a new check by its ServiceName, and cannot look that up within the same transaction.
	check := map[string]string{"Node": c.node, "CheckID": e.id, "ServiceID": e.id, "ServiceName": e.name,
		"Name": "Kubernetes", "Status": e.status, "Output": e.output}
	return []operation{{"Service": {"Verb": "set", "Node": c.node, "Service": service}},
		{"Check": {"Verb": "set", "Check": check}}}
}

// write makes changes in order. One that Consul refuses gets its refusal, and does not hold up the others.
func (c catalog) write(ctx context.Context, changes []*change) error {
	for len(changes) > 0 {
		// Consul 1.7 reports success for a service on a node that is not there, so each transaction asks for the node.
		operations, causes := []any{c.getNode()}, []*change{nil}
		count := 0
		for size := 0; count < min(len(changes), entriesPerTransaction) && size < bytesPerTransaction; count++ {
			if changes[count].refusal != "" {
				continue
			}
			for _, o := range c.operations(changes[count]) {
				text, _ := json.Marshal(o) // strings and numbers always encode
				operations, causes, size = append(operations, json.RawMessage(text)), append(causes, changes[count]), size+len(text)
			}
		}
		o, err := c.transact(ctx, operations...)
		if err != nil {
			return err
		}
		for _, failure := range o.Errors {
			if failure.OpIndex <= 0 || failure.OpIndex >= len(causes) {
				return fmt.Errorf("the node %q: %s", c.node, failure.What)
			}
			if cause := causes[failure.OpIndex]; cause.refusal == "" {
				cause.refusal = "Consul says: " + failure.What
			}
		}
		if len(o.Errors) == 0 {
			changes = changes[count:]
		}
	}
	return nil
}
