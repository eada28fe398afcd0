package certs

import (
	"context"
	"fmt"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Status is what cert-manager says of a Certificate.
type Status struct {
	Ready bool
	// Message explains a renewal that is under way or has failed, or else the readiness.
	Message string
	// NotBefore and NotAfter are zero until a certificate has been issued.
	NotBefore, NotAfter time.Time
	// RenewalTime is when cert-manager means to renew it, or zero.
	RenewalTime time.Time
}

// Overdue reports whether the certificate is in the last quarter of its life, and past its time for renewal.
func (s Status) Overdue(now time.Time) bool {
	return inLastQuarter(s.NotBefore, s.NotAfter, now) && now.After(s.RenewalTime)
}

func inLastQuarter(notBefore, notAfter, now time.Time) bool {
	return notAfter.Sub(now) < notAfter.Sub(notBefore)/4
}

// ReadStatus asks the API server for a Certificate's status.
func ReadStatus(ctx context.Context, config *rest.Config, key client.ObjectKey) (Status, error) {
	scheme := runtime.NewScheme()
	if err := cmapi.AddToScheme(scheme); err != nil {
		return Status{}, fmt.Errorf("registering cert-manager's types: %w", err)
	}
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeJSON // custom resources have no other encoding
	reader, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return Status{}, fmt.Errorf("creating a client: %w", err)
	}
	var certificate cmapi.Certificate
	if err := reader.Get(ctx, key, &certificate); err != nil {
		return Status{}, fmt.Errorf("reading Certificate %s: %w", key, err)
	}
	return statusOf(&certificate), nil
}

func statusOf(certificate *cmapi.Certificate) Status {
	status := Status{Message: "cert-manager has not looked at it: check that cert-manager runs"}
	if issued := certificate.Status; issued.NotBefore != nil && issued.NotAfter != nil {
		status.NotBefore, status.NotAfter = issued.NotBefore.Time, issued.NotAfter.Time
	}
	if renewal := certificate.Status.RenewalTime; renewal != nil {
		status.RenewalTime = renewal.Time
	}
	conditions := map[cmapi.CertificateConditionType]cmapi.CertificateCondition{}
	for _, condition := range certificate.Status.Conditions {
		conditions[condition.Type] = condition
	}
	if ready, found := conditions[cmapi.CertificateConditionReady]; found {
		status.Ready = ready.Status == cmmeta.ConditionTrue && ready.ObservedGeneration == certificate.Generation
		status.Message = ready.Message
	}
	if issuing, found := conditions[cmapi.CertificateConditionIssuing]; found {
		status.Message = issuing.Message
	}
	return status
}
