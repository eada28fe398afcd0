package operator

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A Scraper reads the secure metrics ports of the install in Namespace, and verifies them with CA.
type Scraper struct {
	Namespace string
	CA        []byte
	// ServerName is the webhook's if it is empty.
	ServerName string
}

// Scrape presents the token unless that is empty.
func (s Scraper) Scrape(ctx context.Context, address, token string) (bed.Metrics, error) {
	trust, err := trustOnly(s.CA, s.Namespace)
	if err != nil {
		return nil, err
	}
	trust.ServerName = cmp.Or(s.ServerName, trust.ServerName)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	transport := &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("scrape: %s", response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(response.Body)
}
