// Package decide is the failover protocol. It is pure: no I/O and no clock. An Agent is told what happens, and Next
// says what the node should do about it.
//
// For each VIP an agent believes that one node is active, and is itself in one State. The rules:
//
//  1. A new epoch makes the holder active.
//  2. The active node answers. It announces at once, and then backs off to the assignment's interval.
//  3. When another candidate announces, that candidate is active. Only a node that has been active for under a
//     second, and is earlier in the list, announces again instead.
//  4. A backup takes over when the active node answers no pings, or has missed an announcement and answers no
//     questions either. Backups take turns.
//  5. An agent that has just started, was stalled or was cut off first asks who is active, unless a new epoch has
//     just made it the holder.
//
// The invariants:
//
//   - A node that a hard rule forbids fences, whatever else holds.
//   - While the agents announce a VIP, every node either answers for it or fences it.
//   - Only an Active node announces.
//   - A backup judges the active node only by a kind of signal that it has had from it since it became active.
//     Otherwise the two sides of a partition would take the VIP from each other for ever.
//   - Losing the API server or the balancer does not change which node is active.
//   - A timer that waits for an answer starts when the question has been sent.
package decide
