//go:build linux

package main

import "fmt"

// A threshold is a limit on one measure with the product.
type threshold struct {
	measure measure
	// relative limits need the column of kube-vip alone.
	relative bool
	// localOnly limits do not hold under policy Cluster.
	localOnly bool
	check     func(comparison) (met bool, figures string)
}

// A comparison is one scenario's samples in both columns.
type comparison struct {
	opts           options
	product, alone samples
}

func (t threshold) underPolicyLocal() threshold {
	t.localOnly = true
	return t
}

func forAll(m measure) threshold {
	return threshold{measure: m, check: func(c comparison) (bool, string) {
		yes, of := c.product.count(m)
		return yes == of, fmt.Sprintf("%d of %d, want all", yes, of)
	}}
}

func forNone(m measure) threshold {
	return threshold{measure: m, check: func(c comparison) (bool, string) {
		yes, of := c.product.count(m)
		return yes == 0, fmt.Sprintf("%d of %d, want none", yes, of)
	}}
}

func medianAtMost(m measure, limit float64) threshold {
	return threshold{measure: m, check: func(c comparison) (bool, string) {
		return c.product.median(m) <= limit, fmt.Sprintf("median %.2f, want at most %g", c.product.median(m), limit)
	}}
}

func neverOver(m measure, limit float64) threshold {
	return threshold{measure: m, check: func(c comparison) (bool, string) {
		return c.product.worst(m) <= limit, fmt.Sprintf("worst %.3g, want at most %.3g", c.product.worst(m), limit)
	}}
}

func within(m measure, limit bound) threshold {
	return threshold{measure: m, check: func(c comparison) (bool, string) {
		return neverOver(m, limit(c.opts).Seconds()).check(c)
	}}
}

// noLaterThanAlone compares two clusters, so it allows for the noise between them. That is half of the shortest
// delay that the product can cause, the gate's timeout.
func noLaterThanAlone(m measure) threshold {
	const noise = 0.5
	return threshold{measure: m, relative: true, check: func(c comparison) (bool, string) {
		return c.product.worst(m) <= c.alone.worst(m)+noise,
			fmt.Sprintf("worst %.2f, want at most %.2f + %g for noise", c.product.worst(m), c.alone.worst(m), noise)
	}}
}

func atMostTimesAlone(m measure, factor float64) threshold {
	return threshold{measure: m, relative: true, check: func(c comparison) (bool, string) {
		got, baseline := c.product.median(m), c.alone.median(m)
		return got <= factor*baseline,
			fmt.Sprintf("median %.2f, want at most %g x %.2f = %.2f", got, factor, baseline, factor*baseline)
	}}
}
