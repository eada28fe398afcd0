// Package placement decides which node should hold a VIP, and says why each other node should not.
//
// It is pure: no I/O, no clock and no logging. The webhook, the balancer and the operator's commands all
// get their answer here, so they cannot disagree.
package placement
