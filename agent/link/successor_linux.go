package link

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// This file is how one agent follows another on a node.

// lockName is an abstract socket's, which belongs to the network namespace and goes with its process.
const lockName = "@kube-vip-balancer-agent"

// TryLock implements agent.Network.
func (n *Network) TryLock() (locked bool, err error) {
	if n.lock != nil {
		return true, nil
	}
	n.lock, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: lockName})
	if errors.Is(err, unix.EADDRINUSE) {
		return false, nil
	}
	return err == nil, wrap(err, "taking the node's lock")
}

// Adopt implements agent.Network.
func (n *Network) Adopt() (answered map[netip.Addr]bool, err error) {
	answered = map[netip.Addr]bool{}
	for ip := range n.view.vips {
		answered[ip] = true
	}
	for at := range n.view.copies {
		if n.isVIP(at.prefix.Addr()) {
			answered[at.prefix.Addr()] = true
			n.copies.renewedAt[at] = time.Time{}
		}
	}
	if n.fence.unsupported != nil {
		return answered, nil //nolint:nilerr // no fence can have been left
	}
	conn := &nftables.Conn{}
	n.leftovers, err = agentsTables(conn)
	for _, leftover := range n.leftovers {
		if leftover.Family != nftables.TableFamilyNetdev {
			continue
		}
		fenced, readErr := fencedBy(conn, leftover)
		err = errors.Join(err, readErr)
		for _, ip := range fenced {
			delete(answered, ip)
		}
	}
	return answered, err
}

func agentsTables(conn *nftables.Conn) ([]*nftables.Table, error) {
	tables, err := conn.ListTables()
	isForeign := func(t *nftables.Table) bool { return !strings.HasPrefix(t.Name, tablePrefix) }
	return slices.DeleteFunc(tables, isForeign), wrap(err, "listing the nftables tables")
}

// fencedBy returns the addresses that a table fences, which are none once it has run out.
func fencedBy(conn *nftables.Conn, t *nftables.Table) (fenced []netip.Addr, err error) {
	alive, err := conn.GetSetElements(&nftables.Set{Table: t, Name: aliveSet})
	if err != nil || len(alive) == 0 {
		return nil, wrap(err, "reading table %s", t.Name)
	}
	for _, name := range []string{fenced4Set, fenced6Set} {
		elements, err := conn.GetSetElements(&nftables.Set{Table: t, Name: name})
		if err != nil {
			return nil, wrap(err, "reading table %s", t.Name)
		}
		for _, element := range elements {
			ip, _ := netip.AddrFromSlice(element.Key)
			fenced = append(fenced, ip)
		}
	}
	return fenced, nil
}

// removeLeftovers is for when this agent's own tables stand.
func (n *Network) removeLeftovers() (err error) {
	for _, leftover := range n.leftovers {
		err = errors.Join(err, deleteTable(leftover))
	}
	n.leftovers = nil
	return err
}

// deleteTable leaves a table that a running process owns.
func deleteTable(t *nftables.Table) error {
	conn := &nftables.Conn{}
	conn.DelTable(t)
	err := firstOf(conn.Flush())
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EPERM) {
		return nil
	}
	return wrap(err, "deleting table %s", t.Name)
}
