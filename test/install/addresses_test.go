package install

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// checkAddressPatterns compares the admission policy's verdicts with the parser's. No webhook may be running.
func (s *site) checkAddressPatterns(t *testing.T) {
	try := func(addresses ...string) (isValid bool, answer error) {
		policy := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}
		policy.Spec.Match.Addresses = addresses
		_, faults := placement.ParseVIPPolicy(policy)
		return len(faults) == 0, s.Client.Create(t.Context(), policy, client.DryRunAll)
	}
	// A policy takes effect a moment after it is made.
	operator.Eventually(t, func() error {
		_, answer := try("10.0.0")
		return bedtest.Equal(fmt.Sprintf("the refusal (%v)", answer), bed.RefusedByPolicy(answer), true)
	})

	texts := append(nearAddresses(400), "::", "::1", "1::", ":::", "::ffff:192.0.2.1", "::ffff:zz", "0.0.0.0",
		"1:2:3:4:5:6:7::", "1:2:3:4:5:6:7:8::", "1:2:3:4:5::192.0.2.1", "1:2:3:4:5:6::192.0.2.1", "192.0.2.1::")
	valid := 0
	for _, text := range texts {
		isValid, answer := try(text)
		if isValid {
			valid++
			assert.NoError(t, answer, text)
		} else {
			assert.True(t, bed.RefusedByPolicy(answer), "%s: %v", text, answer)
		}
	}
	assert.Greater(t, valid, len(texts)/10)

	// The API server passes over a policy that exceeds its budget, so the last entry of the costliest list must be seen.
	const longest = "1111:2222:3333:4444:5555:6666:255.255.255.255"
	full := slices.Repeat([]string{longest + "-" + longest}, placement.MaxPolicyAddresses)
	_, answer := try(full...)
	assert.NoError(t, answer)
	full[len(full)-1] = "10.0.0"
	_, answer = try(full...)
	assert.True(t, bed.RefusedByPolicy(answer), "a fault at the end of a full list: %v", answer)
}

// nearAddresses returns IP addresses, and texts that are a slip or two away from one.
func nearAddresses(count int) (texts []string) {
	random := rand.New(rand.NewPCG(1, 1))
	join := func(count int, separator string, choices ...string) string {
		parts := make([]string, count)
		for i := range parts {
			parts[i] = choices[random.IntN(len(choices))]
		}
		return strings.Join(parts, separator)
	}
	ipv4 := func() string {
		return join(3+random.IntN(2), ".", "0", "7", "10", "99", "100", "199", "249", "255", "255", "256", "01")
	}
	groups := func(count int) string {
		return join(count, ":", "0", "1", "a", "00", "Fd0", "db8", "0001", "ffff", "ABCD", "2001", "12345", "g")
	}
	shapes := []func() string{
		ipv4,
		func() string { return groups(7 + random.IntN(3)) },
		func() string { return groups(5+random.IntN(3)) + ":" + ipv4() },
		func() string { return groups(random.IntN(6)) + "::" + groups(random.IntN(6)) },
		func() string { return groups(random.IntN(7)) + "::" + ipv4() },
		func() string { return groups(random.IntN(2)) + "::" + groups(1) + join(1, "", ":", "::", "::1") },
	}
	for i := range count {
		texts = append(texts, shapes[i%len(shapes)]())
	}
	return texts
}
