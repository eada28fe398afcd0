// Package link is the agent's side of the wire on Linux: it answers ARP and NDP, fences, and keeps connections.
//
// It decides nothing, and whatever it puts into force ends by itself unless it is renewed. docs/agent-kernel.md lists
// the kernel's objects.
package link
