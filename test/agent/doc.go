// Package agent tests one agent without a balancer: its pings in network namespaces, its dealings with a real API
// server, and what it costs at rest.
package agent
