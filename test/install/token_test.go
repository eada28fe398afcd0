package install

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/scrape"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const (
	tokenSecret   = "kube-vip-balancer-metrics-token"
	readerAccount = "kube-vip-balancer-metrics-reader"
)

// scrapeToken returns what the ServiceMonitor has Prometheus present.
func (s *site) scrapeToken(t *testing.T) string {
	return s.secretValue(t, s.monitor(t).Spec.Endpoints[0].Authorization.Credentials)
}

func TestTheScrapeToken(t *testing.T) {
	s := newSite(t, "edge")
	s.addPrometheusOperatorKinds(t)
	s.helmChart(t, chartOf(bedtest.ReleaseOf(t, "0.2.0")), withMonitoring)
	require.Len(t, s.lastingTokens(t), 1)
	s.helm(t, "--reuse-values")
	require.Empty(t, s.lastingTokens(t), "the upgrade must revoke the token that never expires")

	webhook, balancer := s.runPod(t)
	first := s.scrapeToken(t)
	var labels map[string]string
	operator.Eventually(t, func() error {
		labels = s.monitor(t).Labels
		return bedtest.Equal("the ServiceMonitor is labelled", labels[scrape.ExpiryLabel] != "", true)
	})
	t.Run("is confined", s.checkTokenIsConfined)
	require.NoError(t, balancer.Stop())

	renewer, err := scrape.NewRenewer(s.ProductConfig, s.namespace)
	require.NoError(t, err)
	t.Run("is kept while it is fresh, also in an upgrade", func(t *testing.T) {
		s.helm(t, "--reuse-values")
		require.NoError(t, renewer.RenewIfDue(t.Context(), time.Now().Add(50*time.Minute)))
		assert.Equal(t, first, s.scrapeToken(t))
		assert.Equal(t, labels, s.monitor(t).Labels)
	})
	t.Run("is renewed after an hour, in a way that the Prometheus Operator notices", func(t *testing.T) {
		awaitLaterSecond(t, claimsOf(t, first).IssuedAt.Time)
		require.NoError(t, renewer.RenewIfDue(t.Context(), time.Now().Add(time.Hour)))
		renewed := s.scrapeToken(t)
		assert.True(t, claimsOf(t, renewed).ExpiresAt.After(claimsOf(t, first).ExpiresAt.Time))
		assert.NotEqual(t, labels, s.monitor(t).Labels)
		for _, token := range []string{first, renewed} {
			_, err := s.scraper(t).Scrape(t.Context(), webhook.MetricsAddress, token)
			assert.NoError(t, err)
		}
	})
	t.Run("is replaced if it is damaged", func(t *testing.T) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: tokenSecret}}
		damage := client.RawPatch(types.MergePatchType, []byte(`{"stringData": {"token": "damaged"}}`))
		require.NoError(t, s.Client.Patch(t.Context(), secret, damage))
		require.NoError(t, renewer.RenewIfDue(t.Context(), time.Now()))
		_, err := s.scraper(t).Scrape(t.Context(), webhook.MetricsAddress, s.scrapeToken(t))
		assert.NoError(t, err)
	})
	t.Run("is refused without its signature", func(t *testing.T) {
		cutShort := first[:strings.LastIndex(first, ".")+1]
		require.Contains(t, claimsOf(t, cutShort).Audience, scrape.Audience)
		_, err := s.scraper(t).Scrape(t.Context(), webhook.MetricsAddress, cutShort)
		assert.ErrorContains(t, err, "scrape: ")
	})
	t.Run("of another account needs the reader role all the same", func(t *testing.T) {
		s.newToken(t, "stranger")
		token, err := s.requestToken(t, s.Config, "stranger", time.Hour, scrape.Audience)
		require.NoError(t, err)
		_, err = s.scraper(t).Scrape(t.Context(), webhook.MetricsAddress, token)
		assert.ErrorContains(t, err, "403 Forbidden")
	})
}

func (s *site) lastingTokens(t *testing.T) []corev1.Secret {
	var secrets corev1.SecretList
	require.NoError(t, s.Client.List(t.Context(), &secrets,
		client.MatchingFields{"type": string(corev1.SecretTypeServiceAccountToken)}))
	return secrets.Items
}

func claimsOf(t *testing.T, token string) (claims jwt.RegisteredClaims) {
	_, _, err := jwt.NewParser().ParseUnverified(token, &claims)
	require.NoError(t, err)
	return claims
}

func (s *site) requestToken(t *testing.T, as *rest.Config, account string, life time.Duration, audiences ...string,
) (string, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: audiences, ExpirationSeconds: new(int64(life.Seconds()))},
	}
	accounts := kubernetes.NewForConfigOrDie(as).CoreV1().ServiceAccounts(s.namespace)
	granted, err := accounts.CreateToken(t.Context(), account, request, metav1.CreateOptions{})
	return granted.Status.Token, err
}

// checkTokenIsConfined wants the token to be of no use elsewhere, and the rights for renewing it to allow no more.
func (s *site) checkTokenIsConfined(t *testing.T) {
	token := s.scrapeToken(t)
	claims := claimsOf(t, token)
	assert.Equal(t, 3*time.Hour, claims.ExpiresAt.Sub(claims.IssuedAt.Time))
	holder := rest.CopyConfig(s.Config)
	holder.BearerToken = token
	err := kubernetes.NewForConfigOrDie(holder).RESTClient().Get().AbsPath("/metrics").Do(t.Context()).Error()
	assert.True(t, apierrors.IsUnauthorized(err), "the API server's answer to the token: %v", err)

	may := rightsOf(t, s.ProductConfig)
	assert.Equal(t, []string{"get", "patch"}, may.verbs("secrets", s.namespace, tokenSecret))
	assert.Empty(t, may.verbs("secrets", s.namespace, operator.CACertificate))
	assert.Empty(t, may.verbs("serviceaccounts/token", s.namespace, operator.Name))

	balancer, err := client.New(s.ProductConfig, client.Options{Mapper: s.Client.RESTMapper()})
	require.NoError(t, err)
	editMonitor := func(patch string) func() error {
		return func() error {
			edit := client.RawPatch(types.MergePatchType, []byte(patch))
			return balancer.Patch(t.Context(), s.storedMonitor(t), edit, client.DryRunAll)
		}
	}
	askFor := func(life time.Duration, audiences ...string) func() error {
		return func() error {
			_, err := s.requestToken(t, s.ProductConfig, readerAccount, life, audiences...)
			return err
		}
	}
	for what, try := range map[string]func() error{
		"a token for the API server": askFor(time.Hour),
		"a token for both":           askFor(time.Hour, scrape.Audience, s.Config.Host),
		"a token for a day":          askFor(24*time.Hour, scrape.Audience),
		"other endpoints":            editMonitor(`{"spec": {"endpoints": [{"port": "other"}]}}`),
		"another label":              editMonitor(`{"metadata": {"labels": {"release": "other"}}}`),
	} {
		// A policy takes effect a moment after it is made.
		operator.Eventually(t, func() error {
			err := try()
			return bedtest.Equal(fmt.Sprintf("the refusal of %s (%v)", what, err), bed.RefusedByPolicy(err), true)
		})
	}
}
