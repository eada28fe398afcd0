package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// History is what has happened to a VIP since its Services have had it.
type History struct {
	// Moves are the latest changes of holder, newest first.
	// +kubebuilder:validation:MaxItems=20
	Moves []Move `json:"moves,omitempty"`
	// Gaps are the latest times on no node after which the VIP came back to the same one, and the latest times in
	// which its holder did not serve it, newest first.
	// +kubebuilder:validation:MaxItems=20
	Gaps []Move `json:"gaps,omitempty"`
	// Unheld is set while the VIP is on no node, after it has been on one.
	Unheld *Unheld `json:"unheld,omitempty"`
	// TotalOnNoNode sums the times on no node that have ended, also those that are no longer listed.
	TotalOnNoNode metav1.Duration `json:"totalOnNoNode,omitempty,omitzero"`
	// NotServed is set while the holder answers for the VIP, and does not serve it.
	NotServed *Unheld `json:"notServed,omitempty"`
	// TotalNotServed sums such times that have ended.
	TotalNotServed metav1.Duration `json:"totalNotServed,omitempty,omitzero"`
}

// Move is one arrival of a VIP on a node.
type Move struct {
	Time metav1.Time `json:"time"`
	From string      `json:"from"`
	To   string      `json:"to"`
	// Kind is that of the balancer's move, or Election if kube-vip moved the VIP by itself, or Gap, or NotServed.
	Kind string `json:"kind"`
	// Reason says why the VIP left its node, if that is known.
	Reason string `json:"reason,omitempty"`
	// Recovered is set if the VIP went back to a node that had recovered.
	Recovered bool `json:"recovered,omitempty"`
	// Note is the reason that the author of a manual move gave.
	Note string `json:"note,omitempty"`
	// OnNoNode is how long no node had the VIP before. It is left out if nobody could tell.
	OnNoNode *metav1.Duration `json:"onNoNode,omitempty"`
	// NotServed is how long the node did not serve the VIP, in an entry of that kind.
	NotServed *metav1.Duration `json:"notServed,omitempty"`
	// Estimated is set if the length was worked out from renewals or checks, and so may be off by a few seconds.
	Estimated bool `json:"estimated,omitempty"`
}

// Unheld is a time on no node, or without service, that has not ended.
type Unheld struct {
	Since metav1.MicroTime `json:"since"`
	// Reason and Estimated are as in a Move.
	Reason    string `json:"reason,omitempty"`
	Estimated bool   `json:"estimated,omitempty"`
}
