package decide

// replaces reports whether an attempt replaces the node's server. Reboots that helped for a while lead to none.
func (p Policy) replaces(node Node, attempt int, afterFailure bool) bool {
	return p.ReplaceAfter > 0 && attempt > p.ReplaceAfter && afterFailure && !node.ControlPlane
}

// UnderReplacement reports whether the node's replacement has been requested, or is about to be.
func (p Policy) UnderReplacement(node Node) bool {
	r := node.Record
	return r.Phase == Repairing && r.Blocked == "" && p.replaces(node, r.Attempts, r.Failed)
}

func (p *planner) nextAttemptReplaces() bool {
	r := p.Record
	if r.unrequested() {
		return p.replaces(p.node, r.Attempts, r.Failed)
	}
	return p.replaces(p.node, r.Attempts+1, r.Failed || r.requested())
}

func (c *nodeCounts) awaitsReplacement(node Node) bool {
	over := node.Record.requested() && c.attemptOver(node.Record.Attempt)
	return c.UnderReplacement(node) && c.hasPlace(node.Record) && !over
}

// anotherIsBeingReplaced goes by our own records, because Magnum shows an update only some time after accepting it.
// A second request in that time would start a second update of the same Heat stack.
func (p *planner) anotherIsBeingReplaced() bool {
	return len(p.Deleted) > 0 || p.replacing != "" && p.replacing != p.node.Name
}
