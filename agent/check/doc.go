// Package check finds out whether clients would be served, and not only whether a node answers ARP. It is pure: no I/O
// and no clock. Call Round on Networks and on Services once in each Tick, send what they return, and pass the answers
// back before the next round.
//
// Networks is the network check: does this node reach its gateway? Services is the service check: does another node
// accept a TCP connection for a VIP? Both count unanswered probes and not time, so a stall of the agent is no failure.
// They only report. The balancer compares the reports, and decides which node is at fault.
package check

import "time"

// Tick is the time between two rounds, and so between two tries after a miss.
const Tick = 100 * time.Millisecond
