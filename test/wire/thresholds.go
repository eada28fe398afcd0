//go:build linux

package main

import "fmt"

// A threshold is a limit on one measure with the product.
type threshold struct {
	measure measure
	// against is the column that it is relative to, if any.
	against column
	// localOnly limits do not hold under policy Cluster.
	localOnly bool
	check     func(comparison) (met bool, figures string)
}

// A comparison is one scenario's samples with the product, and in the column that a threshold is relative to.
type comparison struct {
	opts              options
	product, baseline samples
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
	return threshold{measure: m, against: alone, check: func(c comparison) (bool, string) {
		return c.product.worst(m) <= c.baseline.worst(m)+noise,
			fmt.Sprintf("worst %.2f, want at most %.2f + %g for noise", c.product.worst(m), c.baseline.worst(m), noise)
	}}
}

func atMostTimes(m measure, factor float64, other column) threshold {
	return threshold{measure: m, against: other, check: func(c comparison) (bool, string) {
		return c.product.median(m) <= factor*c.baseline.median(m),
			fmt.Sprintf("%s, want at most %.2f times", c.ratio(m, other), factor)
	}}
}

func sumAtMostTimes(m measure, factor float64, other column) threshold {
	return threshold{measure: m, against: other, check: func(c comparison) (bool, string) {
		got, baseline := c.product.sum(m), c.baseline.sum(m)
		return got <= factor*baseline, fmt.Sprintf("sum %.0f is %.3f times the %.0f of %s, want at most %.2f times",
			got, got/baseline, baseline, columnTitles[other], factor)
	}}
}

func (c comparison) ratio(m measure, other column) string {
	got, baseline := c.product.median(m), c.baseline.median(m)
	return fmt.Sprintf("median %.3f is %.2f times the %.3f of %s", got, got/baseline, baseline, columnTitles[other])
}
