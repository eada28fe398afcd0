package bed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Each member has a network namespace of its own, so the usual ports are free.
const apiServerPort, etcdClientPort, etcdPeerPort = 6443, 2379, 2380

// MemberSpec describes a host of a replicated control plane.
type MemberSpec struct {
	Name    string
	Address netip.Addr
	// Enter is the BeforeStart of its processes, which puts them in its network namespace.
	Enter func() error
}

// A Member is one etcd and the API server that uses it, as kubeadm stacks them.
type Member struct {
	MemberSpec
	Etcd, APIServer *Process
	// DataDir is etcd's.
	DataDir string
}

func (s MemberSpec) url(port uint16) string {
	return "http://" + netip.AddrPortFrom(s.Address, port).String()
}

func (b *Bed) startMembers() error {
	addresses, peers := []net.IP{b.options.SharedAddress.AsSlice()}, []string{}
	for _, spec := range b.options.Members {
		addresses, peers = append(addresses, spec.Address.AsSlice()), append(peers, spec.Name+"="+spec.url(etcdPeerPort))
	}
	etcd, etcdErr := controlPlaneBinary("etcd")
	apiServer, apiServerErr := controlPlaneBinary("kube-apiserver")
	first := netip.AddrPortFrom(b.options.Members[0].Address, apiServerPort)
	flags, flagsErr := b.prepareAPIServer(first.String(), addresses...)
	if err := errors.Join(etcdErr, apiServerErr, flagsErr); err != nil {
		return err
	}
	for _, spec := range b.options.Members {
		m := &Member{MemberSpec: spec, DataDir: filepath.Join(b.Dir, "etcd-"+spec.Name)}
		b.onStop(func() { _ = os.RemoveAll(m.DataDir) })
		m.Etcd = b.NewProcess("etcd-"+spec.Name, etcd,
			"--name="+spec.Name,
			"--data-dir="+m.DataDir,
			"--listen-client-urls="+spec.url(etcdClientPort),
			"--advertise-client-urls="+spec.url(etcdClientPort),
			"--listen-peer-urls="+spec.url(etcdPeerPort),
			"--initial-advertise-peer-urls="+spec.url(etcdPeerPort),
			"--initial-cluster="+strings.Join(peers, ","),
			"--unsafe-no-fsync",
		)
		// It listens on every address, so on the shared one whenever its host has that.
		own := []string{"--etcd-servers=" + spec.url(etcdClientPort), "--advertise-address=" + spec.Address.String()}
		m.APIServer = b.NewProcess("kube-apiserver-"+spec.Name, apiServer, slices.Concat(own, flags)...)
		m.Etcd.BeforeStart, m.APIServer.BeforeStart = spec.Enter, spec.Enter
		b.Members = append(b.Members, m)
		if err := errors.Join(m.Etcd.Start(), m.APIServer.Start()); err != nil {
			return err
		}
	}
	b.APIServer = b.Members[0].APIServer
	return nil
}

// MakeEtcdLeader returns once the member leads etcd.
func (b *Bed) MakeEtcdLeader(ctx context.Context, m *Member) error {
	return Until(ctx, time.Minute, func() error {
		var status struct {
			Leader string
			Header struct {
				MemberID string `json:"member_id"`
			}
		}
		if err := m.askEtcd(ctx, "status", struct{}{}, &status); err != nil {
			return err
		}
		if status.Leader != "" && status.Leader == status.Header.MemberID {
			return nil
		}
		errs := []error{fmt.Errorf("%s does not lead etcd", m.Name)}
		request := map[string]string{"targetID": status.Header.MemberID}
		for _, other := range b.Members {
			// All but the leader refuse.
			errs = append(errs, other.askEtcd(ctx, "transfer-leadership", request, &struct{}{}))
		}
		return errors.Join(errs...)
	})
}

// askEtcd makes a maintenance call through etcd's JSON gateway.
func (m *Member) askEtcd(ctx context.Context, call string, question, answer any) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	url := m.url(etcdClientPort) + "/v3/maintenance/" + call
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("POST %s: %s", url, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
