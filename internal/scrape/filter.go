// Package scrape lets Prometheus read the metrics with a short-lived token that is good for nothing else.
package scrape

import (
	"net/http"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/golang-jwt/jwt/v5"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Audience is that of a token which only our metrics ports accept, and the API server does not.
const Audience = "kube-vip-balancer-metrics"

// NewFilter admits the callers whom Kubernetes authorises, with a token for the API server or for Audience.
func NewFilter(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	authorize, err := filters.WithAuthenticationAndAuthorization(config, httpClient)
	if err != nil {
		return nil, err
	}
	return func(log logr.Logger, metrics http.Handler) (http.Handler, error) {
		guarded, err := authorize(log, metrics)
		if err != nil {
			return nil, err
		}
		return withAudience(guarded), nil
	}, nil
}

// withAudience has a token that claims to be for Audience reviewed as such. The review still verifies all of it.
func withAudience(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
		if slices.Contains(unverifiedClaims(token).Audience, Audience) {
			request = request.WithContext(authenticator.WithAudiences(request.Context(), []string{Audience}))
		}
		next.ServeHTTP(w, request)
	})
}

// unverifiedClaims returns none for a text that is not a JSON Web Token.
func unverifiedClaims(token string) jwt.RegisteredClaims {
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return jwt.RegisteredClaims{}
	}
	return claims
}
